"""Bring an image's channels and values to what a network was trained on. Arrays have their channels last."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import ndimage

from napari_tta.errors import TTAError, explained
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.models.sources.user_code import resolve
from napari_tta.preprocessing.levels import Levels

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


@dataclass(frozen=True, eq=False)
class Levelling:
    """A robust normalisation, as measured on one image. It works on arrays with the axes (T, Z, Y, X, channels)."""

    card: ModelCard
    groups: list[tuple[slice, Levels]]
    """The channels that share a scale, with their levels."""
    box: Mapping[str, range] = field(default_factory=dict)
    """The part of the image that `apply` is given."""

    @classmethod
    def fitted(cls, values: np.ndarray, card: ModelCard, scan: Scan) -> Self:
        # Light is absorbed in a specimen, but nothing fades along a patient.
        return cls._of(values, card, scan, may_fade=not scan.geometry.is_oriented, by_plane=card.dimensions == 2)

    @classmethod
    def pooled(cls, parts: Sequence[np.ndarray], card: ModelCard, scan: Scan) -> Self:
        """One set of levels for all planes, from parts of an image that cannot be read whole."""
        planes = [plane for part in parts for frame in part for plane in frame]
        return cls._of([planes], card, scan, may_fade=False, by_plane=False)

    @classmethod
    def _of(cls, frames: np.ndarray | list[list[np.ndarray]], card: ModelCard, scan: Scan, **options: bool) -> Self:
        count, apart = frames[0][0].shape[-1], not scan.rgb if card.per_channel is None else card.per_channel
        groups = [slice(channel, channel + 1) for channel in range(count)] if apart else [slice(None)]
        planes = ([[plane[..., group] for plane in frame] for frame in frames] for group in groups)
        levels = [Levels.fitted(some, inverted=bool(card.invert), **options) for some in planes]
        return cls(card, list(zip(groups, levels, strict=True)))

    def within(self, box: Mapping[str, range]) -> Self:
        return replace(self, box=box)

    def apply(self, values: np.ndarray) -> None:
        """In place."""
        for group, levels in self.groups:
            levels.apply(values[..., group], self.box, standardized=self.card.normalize == "robust_zscore")
        values -= np.array(self.card.mean, np.float32)
        values /= np.array(self.card.std, np.float32)

    @property
    def is_blank(self) -> bool:
        """Whether the image holds nothing but noise."""
        return all(np.isinf(levels.span).all() for _, levels in self.groups)

    @property
    def is_fading(self) -> bool:
        return any(levels.is_fading for _, levels in self.groups)


@dataclass(frozen=True)
class Scaling:
    """Any other normalisation, as measured on one image, so that each part of it can be scaled alike."""

    card: ModelCard
    ranges: list[tuple[float, float]]
    """For each channel, the values that become 0 and 1."""
    mirror: np.ndarray | None = None
    """Of an image that is inverted: for each channel, the value from which its own are subtracted."""

    @classmethod
    def fitted(cls, values: np.ndarray, card: ModelCard, stored_as: np.dtype, *, rgb: bool) -> "Scaling":
        if card.invert:
            pixels = values.reshape(-1, 1 if rgb else values.shape[-1])
            mirror = pixels.min(axis=0) + pixels.max(axis=0)
            return replace(cls.fitted(mirror - values, card.changed(invert=False), stored_as, rgb=rgb), mirror=mirror)
        channels, body = range(values.shape[-1]), _body(values, card)
        # The colours of a picture share one scale, while stains and MRI sequences each have their own.
        apart = not (rgb or card.normalize == "dtype") if card.per_channel is None else card.per_channel
        if apart or isinstance(card.normalize, tuple) or len(card.window or ()) > 1:
            return cls(card, [_range(values[..., channel], card, channel, stored_as, body) for channel in channels])
        return cls(card, [_range(values, card, 0, stored_as, body)] * len(channels))

    def within(self, box: Mapping[str, range]) -> Self:
        return self

    def apply(self, values: np.ndarray) -> np.ndarray:
        """In place, unless the user's own function does the work."""
        card = self.card
        if self.mirror is not None:
            np.subtract(self.mirror, values, out=values)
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


def scaled_by_slice(scan: Scan, card: ModelCard, across: str) -> Scan:
    """The network's channels, with each slice along that axis, in each frame, scaled as if it were an image."""
    values = model_channels(scan.expanded("TZYXC"), card, rgb=scan.rgb)
    for frame in np.moveaxis(values, "TZYX".index(across), 1):
        for plane in frame:
            if card.is_robust:
                Levelling.pooled([plane[None, None]], card, scan).apply(plane[None, None])
            else:
                plane[:] = Scaling.fitted(plane[None], card, scan.data.dtype, rgb=scan.rgb).apply(plane[None])[0]
    axes = "".join(axis for axis in "TZYX" if axis in scan.axes)
    return Scan(values.reshape(*(scan.sizes[axis] for axis in axes), -1), axes + "C")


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
