"""What kind of picture an image layer holds, from a quick look. It only decides what the dock chooses at first."""

import math

import numpy as np
from napari.layers import Image

_MOST_PIXELS = 2**18
_MOST_CLASSES = 16


def looks_like_labels(layer: Image) -> bool:
    """Whether it has only a few levels, or two that JPEG or anti-aliasing has blurred."""
    values = _sample(layer)
    if not values.size or not np.ptp(values):
        return False
    levels = (values - values.min()) / np.ptp(values)
    is_black_and_white = np.median(levels) < 0.02 and (levels > 0.8).sum() > 0.8 * (levels > 0.2).sum()
    return bool(is_black_and_white) or len(np.unique(values)) <= _MOST_CLASSES


def looks_like_fundus(layer: Image) -> bool:
    """Whether most of it is a bright orange, unlike a micrograph."""
    if not layer.rgb or not (values := _sample(layer)).size:
        return False
    red, green, blue = np.median(values.reshape(-1, 3), axis=0)
    return bool(red > 1.1 * green and green > blue and red > 0.2 * values.max())


def _sample(layer: Image) -> np.ndarray:
    """Evenly spread pixels. Lazy data is not read, and gives none."""
    if not isinstance(data := layer.data, np.ndarray):
        return np.empty(0)
    step = math.ceil((data.size / _MOST_PIXELS) ** 0.5) or 1
    return np.nan_to_num((data[..., ::step, ::step, :3] if layer.rgb else data[..., ::step, ::step]).astype("f4"))
