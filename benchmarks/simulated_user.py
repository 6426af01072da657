"""A simulated user, who sees a mask and the label, and corrects the largest error with one stroke after another."""

import numpy as np
from scipy import ndimage
from skimage.morphology import disk, skeletonize

from napari_tta.io.marks import BACKGROUND, obeyed

STROKE_PIXELS = 20
_TOUCHING = np.ones((3, 3), bool)


def with_strokes(mask, label, count, classes=2, marks=None):
    """The marks after so many more strokes. The arrays hold class indices, as planes along their first axis."""
    marks = np.zeros(mask.shape, np.uint8) if marks is None else marks.copy()

    def best_on(plane):
        seen = obeyed(mask[plane], marks[plane], range(classes))
        return max(_strokes(seen, label[plane], marks[plane] == 0, classes), key=lambda one: one[0], default=(0,))

    best = [best_on(plane) for plane in range(len(mask))]
    for _ in range(count):
        plane = int(np.argmax([one[0] for one in best]))
        if not best[plane][0]:
            break
        _, pixels, mark = best[plane]
        marks[plane][pixels] = mark
        best[plane] = best_on(plane)
    return marks


def _strokes(mask, label, unmarked, classes):
    """For each class, its largest missed and its largest false piece of centreline: (length, pixels, mark)."""
    clear_of_label = ~ndimage.binary_dilation(label > 0)
    for index in range(1, classes):
        found, true = mask == index, label == index
        length, line = _largest(skeletonize(true) & ~ndimage.binary_dilation(found) & unmarked)
        if length:
            yield length, line, 1 + index
        length, line = _largest(skeletonize(found) & clear_of_label & unmarked)
        if length:
            yield length, ndimage.binary_dilation(line, disk(2)) & clear_of_label, BACKGROUND


def _largest(lines):
    """The length of the largest piece, and its pixels nearest to its middle."""
    pieces, count = ndimage.label(lines, _TOUCHING)
    if not count:
        return 0, lines
    points = np.argwhere(pieces == 1 + np.bincount(pieces[lines])[1:].argmax())
    middle = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
    stroke = np.zeros_like(lines)
    stroke[tuple(points[np.linalg.norm(points - middle, axis=1).argsort(kind="stable")[:STROKE_PIXELS]].T)] = True
    return len(points), stroke
