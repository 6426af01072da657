"""Organs fill little of a volume, and the empty rest need not be searched."""

import numpy as np


def trimmed(*masks: np.ndarray) -> list[np.ndarray]:
    """Views of the box around all their foreground."""
    union = np.logical_or.reduce(masks)
    axes = range(union.ndim)
    filled = (np.flatnonzero(union.any(axis=tuple(other for other in axes if other != axis))) for axis in axes)
    box = tuple(slice(along[0], along[-1] + 1) if along.size else slice(1) for along in filled)
    return [mask[box] for mask in masks]
