"""Find what is like the structures that the user has erased, and hold only that loosely.

A firm hold on all unmarked pixels would keep every error that has no stroke of its own. A loose one breaks true
structures.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from torch import Tensor

from napari_tta.io.marks import BACKGROUND
from napari_tta.training.marked import MarkedImage
from napari_tta.training.teaching_recipe import TeachingRecipe

_PURE_SHARE = 0.25
"""Whatever scores as low as this share of the erased pixels is taken to be false."""
_LEAST_ERASED_PIXELS = 8


def with_like_errors(
    images: Sequence[MarkedImage], score: Callable[[Tensor, np.ndarray], np.ndarray], recipe: TeachingRecipe
) -> tuple[Sequence[MarkedImage], float]:
    """The images with their `doubted` and `sure` pixels, and the share of the held structures that seems to be false.

    `score(sample, wanted pixels)` comes from a network that has begun to learn the marks, and is low where it doubts.
    """
    held = [one.held > 0 for one in images]
    is_erased = np.concatenate([one.marks[own] == BACKGROUND for one, own in zip(images, held, strict=True)])
    if is_erased.sum() < _LEAST_ERASED_PIXELS:
        return images, 0
    # A structure's rim goes by its middle, so that what stays keeps its width.
    scores = [
        np.concatenate(
            [ndimage.maximum_filter(score(x, own), 3)[own] for x, own in zip(one.samples, all_, strict=True)]
        )
        for one, all_ in zip(images, held, strict=True)
    ]
    everything = np.concatenate(scores)
    share, limit = false_share_and_limit(everything[is_erased], everything, recipe.doubt_certainty)
    surest, judged = np.quantile(everything, 1 - recipe.sure_share), []
    for image, pixels, own in zip(images, held, scores, strict=True):
        doubted, sure = np.zeros((2, *pixels.shape), bool)
        doubted[pixels], sure[pixels] = own <= limit, own > surest
        judged.append(replace(image, doubted=doubted, sure=sure))
    return judged, share


def false_share_and_limit(erased: np.ndarray, everything: np.ndarray, certainty: float) -> tuple[float, float]:
    """From the scores of some false pixels and of all: the share that is false, and the score up to which one is.

    The erased pixels are a sample of the false ones. So if a quarter of them lie below some score, and a tenth of all
    pixels do, then four tenths of all are false. That tells how many false and true pixels lie below any other score.
    """
    erased, everything = np.sort(erased), np.sort(everything)
    of_false = np.searchsorted(erased, erased, side="right") / len(erased)
    of_all = np.searchsorted(everything, erased, side="right") / len(everything)
    pure = int(_PURE_SHARE * len(erased))
    share = min(1.0, float(of_all[pure] / of_false[pure]))
    return share, float(erased[np.argmax(share * of_false - certainty * of_all)])
