"""Tell a picture of labels, which napari opens as an image, from an image that could be segmented."""

import math

import numpy as np
from napari.layers import Image

_MOST_PIXELS = 2**18
_MOST_CLASSES = 16
_BRIGHT_SHARE = 0.8
"""Of a two-level picture's foreground, at least so much is near its top level, also after JPEG or anti-aliasing."""


def looks_like_labels(layer: Image) -> bool:
    """Whether it has only a few levels, or two blurred ones. Lazy data is not read, and so never does."""
    data = layer.data
    if not isinstance(data, np.ndarray) or not data.size:
        return False
    step = math.ceil((data.size / _MOST_PIXELS) ** 0.5)
    values = np.nan_to_num(data[..., ::step, ::step, :3] if layer.rgb else data[..., ::step, ::step]).astype("f4")
    low, span = values.min(), np.ptp(values)
    if span == 0:
        return False
    if len(np.unique(values)) <= _MOST_CLASSES:
        return True
    levels = (values - low) / span
    is_black_and_white = np.median(levels) < 0.02 and (levels > 0.8).sum() > _BRIGHT_SHARE * (levels > 0.2).sum()
    return bool(is_black_and_white)
