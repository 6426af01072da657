"""What a study adapts to: a file, a folder of slices, or a file for each channel."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_tta.batch.digests import digest_of, file_digest
from napari_tta.errors import TTAError, explained
from napari_tta.io.axes import with_axes
from napari_tta.io.files import image_files, read_image
from napari_tta.io.scan import Scan


@dataclass(frozen=True)
class StudyInput:
    """The files of one image of a study, which gets one mask."""

    path: Path
    """With a file for each channel: their name without the channel's suffix."""
    channels: tuple[Path, ...] = ()
    problem: str = ""
    """Why it cannot be adapted to, where its name alone tells."""

    @property
    def sources(self) -> tuple[Path, ...]:
        return self.channels or (self.path,)

    @cached_property
    def digest(self) -> str:
        files = image_files(self.path) if self.sources[0].is_dir() else self.sources
        return digest_of(*map(file_digest, files))

    def read(self, axes: str | None, model_channels: int) -> Scan:
        """`axes` are those of each file."""
        with explained(f"Cannot read {self.path.name}"):
            if not self.channels:
                return with_axes(read_image(self.path), axes, model_channels)
            first, *others = scans = [_read_channel(file, axes) for file in self.channels]
            for file, other in zip(self.channels[1:], others, strict=True):
                if difference := _misalignment(first, other):
                    raise TTAError(f"{file.name} is not aligned with {self.channels[0].name}: {difference}.")
            return replace(first, data=np.stack([scan.data for scan in scans], axis=-1), axes=first.axes + "C")


def _read_channel(file: Path, axes: str | None) -> Scan:
    scan = with_axes(read_image(file), axes, 1)
    if "C" not in scan.axes:
        return scan
    if scan.sizes["C"] > 1:
        raise TTAError(f"{file.name} is named as one channel, but holds {scan.sizes['C']}.")
    return scan.on_grid(scan.data.squeeze(scan.axes.index("C")))


def _misalignment(first: Scan, other: Scan) -> str:
    if (first.axes, first.data.shape) != (other.axes, other.data.shape):
        return f"it is {other.axes} {other.data.shape}, not {first.axes} {first.data.shape}"
    if not first.geometry.coincides_with(other.geometry):
        return "its spacing, position or orientation differs"
    return ""
