"""Estimate how much of a mask is like the structures that the user has erased.

Where that is little, the rest is held firmly, or true structures would break. Where it is much, a firm hold would keep
every error that has no stroke of its own.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage
from torch import Tensor

from napari_tta.io.marks import BACKGROUND
from napari_tta.training.marked import MarkedImage

_PURE_SHARE = 0.25
"""Whatever scores as low as this share of the erased pixels is taken to be false."""
_LEAST_ERASED_PIXELS = 8


def false_share(images: Sequence[MarkedImage], score: Callable[[Tensor, np.ndarray], np.ndarray]) -> float:
    """Of the held centrelines. `score(sample, wanted pixels)` is low where a network that knows the marks doubts.

    The erased pixels are a sample of the false ones. So if a quarter of them lie below some score, and a tenth of all
    pixels do, then four tenths of all are false.
    """
    if sum(np.count_nonzero(one.marks[one.centrelines] == BACKGROUND) for one in images) < _LEAST_ERASED_PIXELS:
        return 0.0
    scores, marks = [], []
    for image in images:
        for sample, lines, own in zip(image.samples, image.centrelines, image.marks, strict=True):
            scores.append(ndimage.maximum_filter(score(sample, lines), 3)[lines])
            marks.append(own[lines])
    everything = np.concatenate(scores)
    erased = everything[np.concatenate(marks) == BACKGROUND]
    limit = np.quantile(erased, _PURE_SHARE)
    return min(1.0, float((everything <= limit).mean() / (erased <= limit).mean()))
