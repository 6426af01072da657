"""From stored values to the picture that a viewer shows: its orientation and its palette."""

from collections.abc import Callable
from colorsys import hsv_to_rgb
from functools import partial

import numpy as np

# By the value of the Orientation tag, which TIFF and EXIF share.
_UPRIGHT: dict[int | None, Callable[[np.ndarray], np.ndarray]] = {
    2: np.fliplr,
    3: partial(np.rot90, k=2),
    4: np.flipud,
    5: partial(np.swapaxes, axis1=0, axis2=1),
    6: partial(np.rot90, k=-1),
    7: lambda data: np.rot90(data, 2).swapaxes(0, 1),
    8: np.rot90,
}
_GOLDEN_TURN = 0.618034
"""Hues this far apart differ from all near them in the sequence."""
_CLASS_COLOURS = np.array([hsv_to_rgb(index * _GOLDEN_TURN % 1, 0.75, 255) for index in range(256)], np.uint8)


def upright(data: np.ndarray, orientation: int | None) -> np.ndarray:
    """Of an array that starts with Y and X."""
    return _UPRIGHT[orientation](data) if orientation in _UPRIGHT else data


def through_palette(indices: np.ndarray, palette: np.ndarray, as_labels: bool) -> np.ndarray:
    """Greys, if only those are used. Otherwise colours on a new last axis or, for labels, the indices."""
    if not np.ptp(palette[np.unique(indices)], axis=1).any():
        return palette[indices, 0]
    return indices if as_labels else palette[indices]


def mask_palette(mask: np.ndarray) -> np.ndarray:
    """(256, 3): a black background, and a colour for each class, or white for the only one."""
    palette, highest = _CLASS_COLOURS.copy(), mask.max()
    if ((mask == 0) | (mask == highest)).all() and highest in (1, 255):
        palette[highest] = 255
    palette[0] = 0
    return palette
