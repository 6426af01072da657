"""Find an image's black and white, whatever its camera did to it. A plane has the shape (Y, X, channels)."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from napari_tta.preprocessing import tuning

_SAMPLED_PIXELS = 2**18
"""A frame's percentiles are taken on a regular sample of about so many pixels."""
_EXAMINED_PIXELS = 2**22
"""Of a larger plane, only some bands of rows are examined."""
_NEIGHBOURS = [step for step in itertools.product((-1, 0, 1), repeat=2) if any(step)]
_MAD_TO_SD = 1.4826


@dataclass(frozen=True, eq=False)
class Levels:
    """The values that become 0 and 1 in each plane of an image, for channels that share one scale.

    Arrays have the shape (T, Z). The levels of an inverted image are those of its negated values.
    """

    black: np.ndarray
    span: np.ndarray
    """From black to white. It is infinite in a plane that holds only noise, which so becomes all black."""
    moments: list[tuple[float, float]]
    """For each frame, the mean and the standard deviation of the levelled values."""
    padded: bool
    """Whether exact zeros are missing data, such as dead pixels or the border that stitching leaves."""
    inverted: bool

    @classmethod
    def fitted(cls, frames: Sequence[Sequence[np.ndarray]], *, inverted: bool, may_fade: bool, by_plane: bool) -> Self:
        """Each frame by itself. Without `by_plane`, a plane of noise is kept if its frame has any structure."""
        padded, moments = _is_padded(max(frames[0], key=np.count_nonzero)), []
        black, span = np.zeros((2, len(frames), len(frames[0])))
        for time, frame in enumerate(frames):
            planes = [_examine(plane, padded, inverted, _SAMPLED_PIXELS // len(frame)) for plane in frame]
            black[time], span[time] = (may_fade and _fading(planes)) or _range(planes)
            is_noise = np.array([plane.is_noise for plane in planes])
            span[time, is_noise if by_plane else is_noise.all()] = np.inf
            moments.append(_moments(planes, black[time], span[time]))
        return cls(black, span, moments, padded, inverted)

    @property
    def is_fading(self) -> bool:
        """Whether some slices or frames are brightened far more than others."""
        spans = self.span[np.isfinite(self.span)]
        return bool(spans.size and spans.max() >= tuning.FADING_MIN_RATIO * spans.min())

    def apply(self, values: np.ndarray, box: Mapping[str, range], *, standardized: bool) -> None:
        """In place, to (T, Z, Y, X, channels) from that box of the image. Past the last plane, its levels hold."""
        for index in np.ndindex(values.shape[:2]):
            along = zip("TZ", index, self.black.shape, strict=True)
            at = tuple(min(box[axis][n] if axis in box else n, length - 1) for axis, n, length in along)
            plane = values[index]
            missing = ~plane.any(axis=-1) if self.padded else np.s_[:0]
            plane -= np.float32(-self.black[at] if self.inverted else self.black[at])
            plane /= np.float32(-self.span[at] if self.inverted else self.span[at])
            plane[missing] = 0
            _mend_hot_pixels(plane)
            plane.clip(0, 1, out=plane)
            if standardized:
                plane -= self.moments[at[0]][0]
                plane /= self.moments[at[0]][1]


class _Plane(NamedTuple):
    """What is measured on one plane."""

    sample: np.ndarray
    """Some of its values."""
    signal: np.ndarray
    """Some of those that stand out of the background, hot pixels left out."""
    noise: float
    """The standard deviation of the background."""
    sharpness: float
    """The share of the structure's variance that lies between neighbouring pixels."""
    is_noise: bool
    """Whether it holds no structure."""


def _is_padded(plane: np.ndarray) -> bool:
    """Zeros are no measurements if all other values keep far from them, as they do under a camera's offset."""
    plane = _bands(plane)
    measured = plane[plane.any(axis=-1)]
    measured = measured[:: max(1, len(measured) // _SAMPLED_PIXELS)].mean(axis=-1)
    if not measured.size:
        return False
    lowest, low = np.percentile(measured, [0.1, 25])
    # A drawing has few values, and a photon count goes up in ones: their zeros are background.
    step = np.diff(np.unique(measured)).min(initial=np.inf)
    # Where most of a plane is zero, the rest may be structures that were cut out of their background.
    is_ground = plane.any(axis=-1).mean() > 0.5 or 4 * (np.median(measured) - lowest) < measured.max() - lowest
    return bool(lowest > tuning.PADDING_MIN_GAP * max(low - lowest, 2 * step) and is_ground)


def _bands(plane: np.ndarray) -> np.ndarray:
    """Whole rows from all over a large plane, in bands, so that pixels keep their neighbours."""
    every = math.prod(plane.shape[:2]) // _EXAMINED_PIXELS
    return plane[np.arange(len(plane)) // (8 * tuning.NOISE_BLOCK) % every == 0] if every > 1 else plane


def _examine(plane: np.ndarray, padded: bool, inverted: bool, pixels: int) -> _Plane:
    plane = -_bands(plane) if inverted else _bands(plane)
    present = np.asarray(plane.any(axis=-1)) if padded else np.ones(plane.shape[:2], bool)
    if not present.any():
        return _Plane(np.empty(0), np.empty(0), 0, 0, True)
    every = np.count_nonzero(present) // max(pixels, 2**12) | 1
    sample = plane.reshape(-1, plane.shape[-1])[np.flatnonzero(present)[::every]]
    background = np.median(sample.max(axis=-1))
    raw = np.maximum.reduce(list(np.moveaxis(plane, -1, 0))) - background
    raw[~present] = 0
    grey = _without_specks(raw)
    steps = np.diff(grey, axis=int(grey.shape[1] > 1)).ravel() if grey.size > 1 else np.zeros(1)
    noise = float(_MAD_TO_SD * np.median(np.abs(steps[::every])) / math.sqrt(2))
    energy = float(np.square(steps, dtype=np.float64).mean()) / 2
    sharpness = (energy - noise**2) / max(float(grey.var(dtype=np.float64)) - noise**2, 1e-30)
    signal = grey[grey > tuning.SIGNAL_MIN_SNR * math.sqrt(energy)][::every] + background
    measured = raw[np.ix_(present.any(axis=1), present.any(axis=0))] if padded else raw
    return _Plane(sample.ravel(), signal, noise, sharpness, _is_noise(measured.clip(grey.min(), grey.max())))


def _without_specks(grey: np.ndarray) -> np.ndarray:
    """No pixel is brighter than all its neighbours, or darker."""
    if min(grey.shape) < 3:
        return grey
    padded = np.pad(grey, 1, mode="reflect")
    around = [padded[1 + y : len(grey) + 1 + y, 1 + x : grey.shape[1] + 1 + x] for y, x in _NEIGHBOURS]
    return grey.clip(reduce(np.minimum, around), reduce(np.maximum, around))


def _is_noise(grey: np.ndarray) -> bool:
    """Whether the means of small blocks differ no more than they would if all pixels were drawn alike."""
    side = tuning.NOISE_BLOCK
    rows, columns = (length // side for length in grey.shape)
    if rows * columns < tuning.NOISE_MIN_BLOCKS or not np.ptp(grey):
        return not np.ptp(grey)
    grey = grey / np.ptp(grey)
    means = grey[: rows * side, : columns * side].reshape(rows, side, columns, side).mean(axis=(1, 3))
    scores = np.abs(means - means.mean()) * side / grey.std()
    excess = (np.square(scores).mean() - 1) * math.sqrt(scores.size / 2)
    return bool(scores.max() < tuning.NOISE_MAX_SCORE and excess < tuning.NOISE_MAX_SCORE)


def _range(planes: list[_Plane]) -> tuple[float, float]:
    """Black, and the span to white. In a sparse image a high percentile is still noise, so the signal's counts."""
    sample, signal = (np.concatenate(parts) for parts in zip(*(plane[:2] for plane in planes), strict=True))
    if not sample.size:
        return 0, np.inf
    black, white = np.percentile(sample, [100 - tuning.WHITE_PERCENTILE, tuning.WHITE_PERCENTILE])
    if signal.size:
        white = max(white, np.percentile(signal, tuning.WHITE_SIGNAL_PERCENTILE))
    noise = np.median([plane.noise for plane in planes])
    return float(black), float(max(white - black, tuning.WHITE_MIN_SNR * noise) or np.ptp(sample) or 1)


def _fading(planes: list[_Plane]) -> tuple[np.ndarray, np.ndarray] | None:
    """Each slice's black and span, if the stack fades with depth.

    A faded slice has as much structure as the bright ones, and as sharp. One that holds only the blur of its
    neighbours, or nothing, takes their levels.
    """
    known = np.flatnonzero([not plane.is_noise for plane in planes])
    if len(known) < 2:
        return None
    black, span = np.array([_range([planes[depth]]) for depth in known]).T
    halfway = zip(known, black + span / 2, strict=True)
    looks = np.array([((planes[depth].sample > half).mean(), planes[depth].sharpness) for depth, half in halfway])
    usual, most = np.median(looks[span >= span.max() / tuning.FADING_MIN_RATIO], axis=0), tuning.FADING_MAX_UNLIKENESS
    alike = ((looks <= most * usual) & (usual <= most * looks)).all(axis=1)
    if alike.mean() < tuning.FADING_MIN_SHARE:
        return None
    # Light is only lost on the way in, so a dim slice between two bright ones is dim in truth.
    span = np.minimum(np.maximum.accumulate(span[alike]), np.maximum.accumulate(span[alike][::-1])[::-1])
    if span.max() < tuning.FADING_MIN_RATIO * span.min():
        return None
    depths = np.arange(len(planes))
    return np.interp(depths, known[alike], black[alike]), np.interp(depths, known[alike], span)


def _moments(planes: list[_Plane], black: np.ndarray, span: np.ndarray) -> tuple[float, float]:
    along = zip(planes, black, span, strict=True)
    levelled = np.concatenate([(plane.sample - low) / width for plane, low, width in along]).clip(0, 1)
    return (float(levelled.mean()), max(float(levelled.std()), tuning.LEAST_SPREAD)) if levelled.size else (0, 1)


def _mend_hot_pixels(plane: np.ndarray) -> None:
    """A levelled pixel that outshines all its neighbours by more than white takes the brightest one's value."""
    if min(plane.shape[:2]) < 2:
        return
    rows, columns, channels = np.nonzero(plane > 1)

    def beside(at: np.ndarray, step: int, length: int) -> np.ndarray:
        return np.where((at + step >= 0) & (at + step < length), at + step, at - step)

    around = (plane[beside(rows, y, len(plane)), beside(columns, x, plane.shape[1]), channels] for y, x in _NEIGHBOURS)
    brightest = reduce(np.maximum, around)
    hot = plane[rows, columns, channels] > brightest + 1
    plane[rows[hot], columns[hot], channels[hot]] = brightest[hot]
