"""How a boolean mask is connected. Foreground pixels that touch at a corner are neighbours."""

import itertools

import numpy as np
import skimage  # Loads its parts on first use, which saves `napari-tta measure` a third of a second.
from scipy import ndimage

from napari_tta.analysis.boxes import trimmed

_BRIDGED_SHARE = 0.9


def count_components(mask: np.ndarray) -> int:
    return int(ndimage.label(mask, np.ones([3] * mask.ndim))[1])


def betti_numbers(mask: np.ndarray) -> tuple[int, ...]:
    """Of a plane, its components and loops. Of a volume, its components, loops and cavities."""
    (mask,) = trimmed(mask)
    components = count_components(mask)
    euler = int(skimage.measure.euler_number(mask.astype(bool), connectivity=mask.ndim))
    if mask.ndim == 2:
        return components, components - euler
    # Background connects through faces only, and the padding joins all that is outside into one piece.
    cavities = int(ndimage.label(np.pad(mask == 0, 1, constant_values=True))[1]) - 1
    return components, components + cavities - euler, cavities


def betti_error(predicted: np.ndarray, truth: np.ndarray) -> int:
    """The sum of the differences in each Betti number, of two planes or volumes."""
    return sum(abs(ours - true) for ours, true in zip(betti_numbers(predicted), betti_numbers(truth), strict=True))


def centrelines(mask: np.ndarray) -> np.ndarray:
    """A skeleton with at least one pixel in every component."""
    skeleton = skimage.morphology.skeletonize(mask)
    if mask.ndim == 2:
        return skeleton
    # In 3D scikit-image thins a straight piece of even width to nothing. A voxel more on some sides makes it odd.
    pieces = skimage.measure.label(mask)
    boxes = ndimage.find_objects(pieces)
    for piece in np.setdiff1d(np.arange(1, len(boxes) + 1), pieces[skeleton]):
        inside = np.pad(pieces[boxes[piece - 1]] == piece, 1)
        widened = (ndimage.binary_dilation(inside, np.ones(sides)) for sides in itertools.product((1, 2), repeat=3))
        line = max((skimage.morphology.skeletonize(one) & inside for one in widened), key=np.count_nonzero)
        if not line.any():
            line.flat[ndimage.distance_transform_edt(inside).argmax()] = True
        skeleton[boxes[piece - 1]] |= line[1:-1, 1:-1, 1:-1]
    return skeleton


def keep_thin_structures(coverage: np.ndarray) -> np.ndarray:
    """Binarise an area-resized label so that nothing thin breaks (TopoTTA's supplement, B.3)."""
    return (coverage > 0.5) | centrelines(coverage > 0)


def is_bridged(expected: np.ndarray, found: np.ndarray, point: tuple[int, ...]) -> bool:
    """Whether one piece of `found` runs along nearly all of the piece of `expected` that holds `point`."""
    pieces = skimage.measure.label(expected)
    structure = (pieces == pieces[point]) & expected
    centreline = skimage.morphology.skeletonize(structure)
    centreline[point] = True
    found_pieces = skimage.measure.label(found & ndimage.binary_dilation(structure))
    # A pixel of slack sideways, which leaves the pieces' numbers and so any gap between them.
    along = ndimage.maximum_filter(found_pieces, size=3)[centreline]
    return bool(np.bincount(along, minlength=2)[1:].max() >= _BRIDGED_SHARE * along.size)
