"""Thin a mask to a skeleton one pixel wide, which has the same pieces and loops.

scikit-image's thinning visits the whole volume in every pass, ignores the spacing, and can erase a tube of even
width. This one visits only the surface, and peels each axis as often as its spacing asks.
"""

import numpy as np

from napari_tta.analysis.tracing.pixels import PixelSet

# A neighbourhood is a number with a bit for each of 3×3×3 pixels.
_OFFSETS = np.indices((3, 3, 3)).reshape(3, -1) - 1


def _bits(chosen: np.ndarray) -> np.uint32:
    return np.uint32(sum(1 << int(bit) for bit in np.flatnonzero(chosen)))


_STEPS_AWAY = np.abs(_OFFSETS).sum(axis=0)
_AROUND, _FACES = _bits(_STEPS_AWAY > 0), _bits(_STEPS_AWAY == 1)
_FACES_AND_EDGES = _FACES | _bits(_STEPS_AWAY == 2)
_SHIFTS = [(3 ** (2 - axis), _bits(along < 1), _bits(along > -1)) for axis, along in enumerate(_OFFSETS)]


def skeleton_of(pixels: PixelSet, spacing: np.ndarray) -> PixelSet:
    left = PixelSet(pixels.keys, pixels.shape)
    steps = [int(sign * stride) for stride in pixels.strides for sign in (1, -1)]
    exposed = {step: [pixels.keys[~pixels.has(pixels.keys + step)]] for step in steps}
    peeled, is_done = spacing / 2, np.zeros(pixels.ndim, bool)
    while not is_done.all():
        axis = int(np.where(is_done, np.inf, peeled).argmin())
        peeled[axis] += spacing[axis]
        is_done[axis] = True
        for sign in (1, -1):
            step = sign * int(pixels.strides[axis])
            staying, gone = _peel(left, np.concatenate(exposed[step]), axis, sign)
            exposed[step] = [staying]
            if len(gone):
                is_done[:] = False
                for other in steps:
                    exposed[other].append((bared := gone - other)[left.has(bared)])
    return PixelSet(pixels.keys[left.has(pixels.keys)], pixels.shape)


def _peel(left: PixelSet, keys: np.ndarray, axis: int, sign: int) -> tuple[np.ndarray, np.ndarray]:
    """Take what can go of the pixels that lie open to one side. Returns those to try again, and those taken."""
    keys = keys[left.has(keys)]
    codes = _neighbourhoods(left, keys)
    # What is one pixel thick along this axis is left to the others, or it would be eaten from its rim.
    is_backed = codes & _bits(_OFFSETS[axis - left.ndim] == -sign) != 0
    keys, codes = keys[is_backed], codes[is_backed]
    chosen = keys[(np.bitwise_count(codes) > 1) & _is_simple(codes, left.ndim)]
    # No two pixels of one group touch, so that they can go at once.
    groups = np.delete(left.coordinates(chosen) & 1, axis, axis=1) @ (1 << np.arange(left.ndim - 1))
    for group in np.flatnonzero(np.bincount(groups)):
        batch = chosen[groups == group]
        codes = _neighbourhoods(left, batch)
        is_end = (np.bitwise_count(codes) == 1) & ~left.has(batch - sign * left.strides[axis])
        left.discard(batch[_is_simple(codes, left.ndim) & ~is_end])
    stays = left.has(keys)
    return keys[stays], keys[~stays]


def _neighbourhoods(pixels: PixelSet, keys: np.ndarray) -> np.ndarray:
    """A plane is the middle slice of a volume."""
    return pixels.neighbourhoods(keys) << (9 if pixels.ndim == 2 else 0) & _AROUND


def _is_simple(codes: np.ndarray, ndim: int) -> np.ndarray:
    """Whether the middle pixel can go without a change of topology: it touches one object and one background."""
    if ndim == 2:
        return _SIMPLE_IN_A_PLANE[codes >> 9]
    background = ~codes & _FACES_AND_EDGES
    faces = background & _FACES
    one_object = _flooded(codes, codes, through_corners=True) == codes
    one_background = _flooded(faces, background, through_corners=False) & _FACES == faces
    return (codes != 0) & (faces != 0) & one_object & one_background


def _flooded(seeds: np.ndarray, allowed: np.ndarray, *, through_corners: bool) -> np.ndarray:
    """The allowed bits that are connected to the lowest bit of the seeds."""
    reached = seeds & -seeds
    while True:
        grown = reached
        for shift, can_rise, can_fall in _SHIFTS:
            source = grown if through_corners else grown & allowed
            grown = source | (source & can_rise) << shift | (source & can_fall) >> shift
        grown &= allowed
        if (grown == reached).all():
            return reached
        reached = grown


_SIMPLE_IN_A_PLANE = _is_simple(np.arange(2**9, dtype=np.uint32) << 9 & _AROUND, 3)
