"""Bring an image's channels and values to what a network was trained on. Arrays have their channels last."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_tta.errors import TTAError, explained
from napari_tta.models.card import ModelCard
from napari_tta.models.sources.user_code import resolve

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_FULL_SCALES = (255, 4095, 65535)
# Resampling and deconvolution overshoot a little, which must not change the scale.
_FLOAT_OVERSHOOT = 2


def model_channels(image: np.ndarray, card: ModelCard, *, rgb: bool) -> np.ndarray:
    """A new float32 array without holes. Grey stays one channel while all the model's would be the same."""
    if image.dtype.kind not in "buif" or not image.size:
        raise TTAError(f"An image of type {image.dtype} and shape {image.shape} has no pixels that can be segmented.")
    if rgb and image.shape[-1] == 4 != card.image_channels:
        image = image[..., :3]
    channels = image.shape[-1]
    if card.channel_order and channels > 1:
        if max(card.channel_order) >= channels:
            raise TTAError(
                f"The card's channel_order is {list(card.channel_order)}, but the image has {channels} channels."
            )
        image, channels = image[..., list(card.channel_order)], card.image_channels
    to_grey = rgb and channels == 3 and card.image_channels == 1
    if channels != card.image_channels and not to_grey and (channels, card.image_channels) != (1, 3):
        raise TTAError(
            f"The image has {channels} channel{'s' * (channels > 1)}, but the model takes {card.image_channels}."
        )
    values = image.astype(np.float32, order="C")
    if image.dtype.kind == "f":
        _fill_holes(values)
    if to_grey:
        # Written so that equal colours give exactly their value.
        values = (values[..., 1] + (values - values[..., 1:2]) @ _LUMA)[..., None]
    differ = card.preprocess or any(
        isinstance(v, tuple) and len(v) > 1 for v in (card.normalize, card.window, card.mean, card.std)
    )
    return values.repeat(card.image_channels, axis=-1) if differ and values.shape[-1] < card.image_channels else values


def _fill_holes(values: np.ndarray) -> None:
    finite = np.isfinite(values)
    if not finite.any():
        raise TTAError("The image has no finite values.")
    if not finite.all():
        values[~finite] = values[finite].min()


@dataclass(frozen=True)
class Scaling:
    """Measured once on an image, so that any part of it can be scaled alike."""

    card: ModelCard
    ranges: list[tuple[float, float]]
    """For each channel, the values that become 0 and 1."""

    @classmethod
    def fitted(cls, values: np.ndarray, card: ModelCard, stored_as: np.dtype, *, rgb: bool) -> "Scaling":
        channels, body = range(values.shape[-1]), _body(values, card)
        # The colours of a picture share one scale, while stains and MRI sequences each have their own.
        apart = not (rgb or card.normalize == "dtype") if card.per_channel is None else card.per_channel
        if apart or isinstance(card.normalize, tuple) or len(card.window or ()) > 1:
            return cls(card, [_range(values[..., channel], card, channel, stored_as, body) for channel in channels])
        return cls(card, [_range(values, card, 0, stored_as, body)] * len(channels))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """In place, unless the user's own function does the work."""
        card = self.card
        if card.preprocess:
            return _by_users_function(card.preprocess, values)
        body = _body(values, card)
        for channel, (low, high) in enumerate(self.ranges):
            part, kind = values[..., channel], card.of_channel("normalize", channel)
            outside = (part == 0 if body is None else ~body) if kind == "nonzero_zscore" else None
            if window := card.of_channel("window", channel):
                np.clip(part, *window, out=part)
            if kind == "percentile":
                np.clip(part, low, high, out=part)
            span, mean, std = (high - low) or 1, card.of_channel("mean", channel), card.of_channel("std", channel)
            part -= low + mean * span
            part /= span * std
            if outside is not None:
                part[outside] = 0
        return values


def _body(values: np.ndarray, card: ModelCard) -> np.ndarray | None:
    """What nnU-Net takes for non-zero: where any channel is, and all that this encloses in the volume."""
    kinds = [card.of_channel("normalize", channel) for channel in range(card.image_channels)]
    if not card.crop_foreground or "nonzero_zscore" not in kinds:
        return None
    filled = values.any(axis=-1)
    volumes = filled.reshape(-1, *filled.shape[-3:])
    return np.stack([ndimage.binary_fill_holes(volume) for volume in volumes]).reshape(filled.shape)


def _range(
    values: np.ndarray, card: ModelCard, channel: int, stored_as: np.dtype, body: np.ndarray | None
) -> tuple[float, float]:
    kind, window = card.of_channel("normalize", channel), card.of_channel("window", channel)
    if kind in ("none", "window") or card.preprocess:
        return window if kind == "window" else (0, 1)
    if kind == "nonzero_zscore" and values.any():
        values = values[values != 0 if body is None else body]
    if window:
        values = values.clip(*window)
    if kind.endswith("zscore"):
        mean = float(values.mean(dtype=np.float64))
        return mean, mean + float(values.std(dtype=np.float64))
    low, high = float(values.min()), float(values.max())
    if kind == "dtype":
        return 0, _full_scale(high, stored_as)
    if kind == "percentile" and high > low:
        high = float(np.percentile(values, card.percentile))
        if high == low:  # A sparse stack: take the percentile of its signal.
            high = float(np.percentile(values[values > low], card.percentile))
    return low, high


def _full_scale(highest: float, stored_as: np.dtype) -> float:
    """The maximum of the narrowest usual bit depth that holds the values, so that 12 bits in 16 are not black."""
    if stored_as.kind in "iu":
        scales = [min(scale, np.iinfo(stored_as).max) for scale in _FULL_SCALES]
        return next((scale for scale in scales if highest <= scale), highest)
    return next((scale for scale in (1, *_FULL_SCALES) if highest <= _FLOAT_OVERSHOOT * scale), highest)


def _by_users_function(reference: str, values: np.ndarray) -> np.ndarray:
    """It sees one plane as (channels, Y, X), and anything more as one array with more axes."""
    given = np.moveaxis(values[0] if len(values) == 1 else values, -1, 0)
    with explained("The card's preprocess function failed"):
        result = np.asarray(resolve(reference)(given), dtype=np.float32)
    if result.shape != given.shape or not np.isfinite(result).all():
        raise TTAError(f"The card's preprocess function must return finite values of the shape {given.shape}.")
    return np.moveaxis(result, 0, -1).reshape(values.shape)
