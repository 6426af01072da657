"""How a boolean mask is connected. Foreground pixels that touch at a corner are neighbours."""

import numpy as np
from scipy import ndimage
from skimage.measure import euler_number, label
from skimage.morphology import skeletonize

_BRIDGED_SHARE = 0.9


def count_components(mask: np.ndarray) -> int:
    return int(ndimage.label(mask, np.ones([3] * mask.ndim))[1])


def betti_error(predicted: np.ndarray, truth: np.ndarray) -> int:
    """The difference in components plus the difference in loops, of two planes."""
    components = count_components(predicted) - count_components(truth)
    loops = components - (euler_number(predicted, connectivity=2) - euler_number(truth, connectivity=2))
    return int(abs(components) + abs(loops))


def keep_thin_structures(coverage: np.ndarray) -> np.ndarray:
    """Binarise an area-resized label so that nothing thin breaks (TopoTTA's supplement, B.3)."""
    return (coverage > 0.5) | skeletonize(coverage > 0)


def is_bridged(expected: np.ndarray, found: np.ndarray, point: tuple[int, ...]) -> bool:
    """Whether one piece of `found` runs along nearly all of the piece of `expected` that holds `point`."""
    pieces = label(expected)
    structure = (pieces == pieces[point]) & expected
    centreline = skeletonize(structure)
    centreline[point] = True
    found_pieces = label(found & ndimage.binary_dilation(structure))
    # A pixel of slack sideways, which leaves the pieces' numbers and so any gap between them.
    along = ndimage.maximum_filter(found_pieces, size=3)[centreline]
    return bool(np.bincount(along, minlength=2)[1:].max() >= _BRIDGED_SHARE * along.size)
