"""What a study adapts to: one image of a file, a folder of slices, or a file for each channel."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_tta.batch.digests import digest_of, file_digest, folder_digest
from napari_tta.errors import TTAError, explained
from napari_tta.io.axes import with_axes
from napari_tta.io.channels import for_model
from napari_tta.io.scan import Channel, Scan
from napari_tta.io.stored_image import StoredImage


class Contents:
    """The files that hold an image, with their hash. The images of one file share one, so it is hashed once."""

    def __init__(self, files: tuple[Path, ...] = ()) -> None:
        self.files = files

    @cached_property
    def digest(self) -> str:
        return digest_of(*(folder_digest(path) if path.is_dir() else file_digest(path) for path in self.files))


@dataclass(frozen=True)
class StudyInput:
    """One image of a study, which gets one mask."""

    path: Path
    """Its file or folder. With a file for each channel: their name without the channel's suffix."""
    images: tuple[StoredImage, ...] = ()
    """One, or one for each channel. None if there is a problem."""
    contents: Contents = field(default_factory=Contents)
    is_by_channel: bool = False
    problem: str = ""
    """Why it cannot be adapted to, where its name or its header tells."""

    @property
    def name(self) -> str:
        """Of the image, where its file holds several."""
        return self.images[0].name if self.images else ""

    @property
    def key(self) -> tuple[str, str]:
        """Unique in a study, and equal to that of its row in the summary."""
        return str(self.path), self.name

    @property
    def sources(self) -> tuple[Path, ...]:
        return tuple(image.path for image in self.images) or (self.path,)

    @property
    def digest(self) -> str:
        return self.contents.digest

    def read(self, axes: str | None, channel: Channel | None, model_channels: int) -> Scan:
        """Into memory. `axes` are those of each file."""
        with explained(f"Cannot read {self.path.name}"):
            if not self.is_by_channel:
                return for_model(self.images[0].read(), axes, channel, model_channels).in_memory()
            first, *others = scans = [_read_channel(image, axes) for image in self.images]
            for file, other in zip(self.sources[1:], others, strict=True):
                if difference := _misalignment(first, other):
                    raise TTAError(f"{file.name} is not aligned with {self.sources[0].name}: {difference}.")
            data = np.stack([scan.data for scan in scans], axis=-1)
            return for_model(replace(first, data=data, axes=first.axes + "C"), None, channel, model_channels)


def _read_channel(image: StoredImage, axes: str | None) -> Scan:
    scan = with_axes(image.read(), axes, 1)
    if scan.sizes.get("C", 1) > 1:
        raise TTAError(f"{image.path.name} is named as one channel, but holds {scan.sizes['C']}.")
    return replace(scan.with_channel(0).in_memory(), channel_names=())


def _misalignment(first: Scan, other: Scan) -> str:
    if (first.axes, first.data.shape) != (other.axes, other.data.shape):
        return f"it is {other.axes} {other.data.shape}, not {first.axes} {first.data.shape}"
    if not first.geometry.coincides_with(other.geometry):
        return "its spacing, position or orientation differs"
    return ""
