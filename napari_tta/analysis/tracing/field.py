"""The round field of view of a fundus photo, whose black corners must not count towards a density."""

import numpy as np
from scipy import ndimage

from napari_tta.analysis.tuning import FIELD_LEVEL, FIELD_RIM, FIELD_ROUNDNESS

_SIDE = 512
_LEAST_COVER, _LEAST_INSIDE = 0.35, 0.9


def field_of_view(channels: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """Of a (channels, height, width) picture: its lit disc, if one holds the mask and leaves the corners dark."""
    stride = -(-max(mask.shape) // _SIDE)
    picked = np.s_[..., stride // 2 :: stride, stride // 2 :: stride]
    if min(mask[picked].shape) < 16:
        return None
    picture = ndimage.uniform_filter(channels[picked].sum(axis=0, dtype=np.float32), 3)
    corners = np.ix_([2, -3], [2, -3])
    dark, middle = np.median(picture[corners]), np.median(picture[tuple(slice(n // 4, -n // 4) for n in picture.shape)])
    is_lit = picture > dark + FIELD_LEVEL * (middle - dark)
    if not (middle > 2 * dark and is_lit.any()):
        return None
    pieces = ndimage.label(is_lit)[0]
    is_lit = pieces == np.bincount(pieces[is_lit]).argmax()
    field = ndimage.binary_fill_holes(is_lit)
    if field[corners].any() or field.mean() < _LEAST_COVER or is_lit[field].mean() < _LEAST_INSIDE:
        return None
    roundness = field.sum() / (4 * np.pi * np.sqrt(np.linalg.det(np.cov(np.nonzero(field)))))
    structure = mask[picked] != 0
    if roundness < FIELD_ROUNDNESS or structure[field].sum() < _LEAST_INSIDE * structure.sum():
        return None
    rows, columns = (
        np.minimum(np.arange(n) // stride, most - 1) for n, most in zip(mask.shape, field.shape, strict=True)
    )
    return field[rows][:, columns]


def within_rim(field: np.ndarray) -> np.ndarray:
    """A mask fades out a little before the field does."""
    return ndimage.minimum_filter(field, 2 * round(FIELD_RIM * max(field.shape)) + 1)
