"""Bring an image's channels and values to what a network was trained on."""

import numpy as np

from napari_tta.errors import TTAError
from napari_tta.models.card import ModelCard

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_FULL_SCALES = (255, 4095, 65535)
# Resampling and deconvolution overshoot a little, which must not change the scale.
_FLOAT_OVERSHOOT = 2


def network_input(image: np.ndarray, card: ModelCard, *, rgb: bool) -> np.ndarray:
    """A new float32 array from one with channels last. A grey image keeps its one channel, to be repeated later."""
    if image.dtype.kind not in "buif" or not image.size:
        raise TTAError(f"An image of type {image.dtype} and shape {image.shape} has no pixels that can be segmented.")
    if rgb and image.shape[-1] == 4 != card.channels:
        image = image[..., :3]
    channels = image.shape[-1]
    to_grey = rgb and channels == 3 and card.channels == 1
    if channels not in (1, card.channels) and not to_grey:
        raise TTAError(f"The image has {channels} channels, but the model takes {card.channels}.")
    if channels == 1 and card.channels not in (1, 3):
        raise TTAError(f"The image has one channel, but the model takes {card.channels}.")
    values = image.astype(np.float32, order="C")
    _fill_holes(values)
    if to_grey:
        values = (values @ _LUMA)[..., None]
    # The colours of a picture share one scale, while stains and MRI sequences each have their own.
    for part in [values] if rgb or card.normalize == "dtype" else np.moveaxis(values, -1, 0):
        _normalize(part, card, image.dtype)
    return values


def _fill_holes(values: np.ndarray) -> None:
    finite = np.isfinite(values)
    if not finite.any():
        raise TTAError("The image has no finite values.")
    if not finite.all():
        values[~finite] = values[finite].min()


def _normalize(values: np.ndarray, card: ModelCard, stored_as: np.dtype) -> None:
    low, high = float(values.min()), float(values.max())
    if card.normalize == "dtype":
        low, high = 0, _full_scale(high, stored_as)
    elif card.normalize == "zscore":
        low = float(values.mean(dtype=np.float64))
        high = low + float(values.std(dtype=np.float64))
    elif card.normalize == "percentile" and high > low:
        high = float(np.percentile(values, card.percentile))
        if high == low:  # A sparse stack: take the percentile of its signal.
            high = float(np.percentile(values[values > low], card.percentile))
        np.minimum(values, high, out=values)
    values -= low
    values /= (high - low) or 1


def _full_scale(highest: float, stored_as: np.dtype) -> float:
    """The maximum of the narrowest usual bit depth that holds the values, so that 12 bits in 16 are not black."""
    if stored_as.kind in "iu":
        scales = [min(scale, np.iinfo(stored_as).max) for scale in _FULL_SCALES]
        return next((scale for scale in scales if highest <= scale), highest)
    return next((scale for scale in (1, *_FULL_SCALES) if highest <= _FLOAT_OVERSHOOT * scale), highest)
