"""Join the pieces of a thin structure across short gaps in which the network still sees it faintly."""

import itertools

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from napari_tta.postprocessing import tuning


def bridges(probability: np.ndarray, threshold: float, longest: int, speck: float) -> tuple[np.ndarray, ...]:
    """The pixels, in a plane or a volume, of each faint centreline that leads from one piece to another.

    Only centrelines are added, so nothing gets thicker. Pieces of at most `speck` pixels are not joined.
    """
    touching = np.ones([3] * probability.ndim)
    mask = probability > threshold
    faint = skeletonize(probability > tuning.GAP_THRESHOLD_SHARE * threshold) & ~mask
    pixels = np.nonzero(faint)
    lines, count = ndimage.label(faint, touching)
    lines = lines[pixels]
    pieces, _ = ndimage.label(mask, touching)
    is_large = np.bincount(pieces[mask], minlength=1) > speck

    met = []
    for step in itertools.product((-1, 0, 1), repeat=probability.ndim):
        beside = pieces.take(np.ravel_multi_index(np.add(pixels, np.c_[list(step)]), mask.shape, mode="clip"))
        met.append(np.stack([lines, beside])[:, is_large[beside]])
    pieces_met = np.bincount(np.unique(np.hstack(met), axis=1)[0], minlength=count + 1)
    is_bridge = (pieces_met > 1) & (np.bincount(lines, minlength=count + 1) <= longest)
    return tuple(along[is_bridge[lines]] for along in pixels)
