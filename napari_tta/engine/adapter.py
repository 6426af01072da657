"""The one way in to the engine, for Python, the command line and the docks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from napari_tta.calibration.calibration import Calibration, open_fields
from napari_tta.calibration.study import StudyCalibration, common_calibration
from napari_tta.engine.devices.fallback import DeviceFallback
from napari_tta.engine.devices.graphs import Replayer
from napari_tta.engine.devices.memory import fitting_tile
from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.run import Run, StreamState
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.engine.step import Step
from napari_tta.errors import TTAError, explained
from napari_tta.io.channels import for_model, without_spare_channels
from napari_tta.io.files import read_image
from napari_tta.io.limits import check_size
from napari_tta.io.marks import marks_for
from napari_tta.io.scan import UNKNOWN_AXIS, Channel, Scan
from napari_tta.methods.base import Method
from napari_tta.methods.catalogue import method_entry
from napari_tta.methods.settings import Preset, Settings
from napari_tta.models.model import Model
from napari_tta.models.runtime.device import Precision, choose_hardware
from napari_tta.models.runtime.hardware import Hardware
from napari_tta.models.runtime.network import Network
from napari_tta.preprocessing.prepared import PreparedImage, prepare

Image = ArrayLike | str | PathLike[str] | Scan
Spacing = Sequence[float] | None
Region = Sequence[slice] | slice | None


class Adapter:
    """Adapts a copy of a model to one image after another. Further keywords are the method's settings."""

    def __init__(
        self,
        model: Model,
        method: str = "topotta",
        *,
        preset: Preset = "default",
        device: str = "auto",
        precision: Precision = "auto",
        **settings: Any,
    ) -> None:
        if not isinstance(model, Model):
            raise TTAError(f"An Adapter takes what load_model returns, not a {type(model).__name__}.")
        self.model, self.method = model, method
        self.settings: Settings = method_entry(method).settings.of(preset, **settings)
        hardware = choose_hardware(str(device), precision, model.card.dimensions)
        with explained("Cannot prepare the network"):
            self._fallback = DeviceFallback(model, hardware)
        self._method_type = method_entry(method).load()
        self.notes = [*model.notes, *self._method().notes()]
        self._fitting_tile = fitting_tile(self.network, self.settings.largest_scale)
        self._tile_fits = self.network
        self.replayer: Replayer | None = None
        """Only `napari-tta devices` sets one, until CUDA graphs have been shown right and faster on a real device."""
        self.study_calibration: StudyCalibration | None = None
        """What `calibrate` chose. Images that look like those it saw are given this, and others choose their own."""
        self._latest: Run | None = None
        self._inherited = StreamState()

    @property
    def network(self) -> Network:
        """The private copy of the model. It is replaced if its GPU fails."""
        return self._fallback.network

    @property
    def hardware(self) -> Hardware:
        return self.network.hardware

    def adapt(
        self,
        image: Image,
        axes: str | None = None,
        *,
        spacing: Spacing = None,
        region: Region = None,
        channel: Channel | None = None,
        marks: Image | None = None,
    ) -> Run:
        """Adapt to a new image: an array, a file or a folder of slices.

        `spacing` and `region` have an entry for each axis but the channels. Results cover only the region.
        `channel` is the index or the name of the one channel to segment.
        `marks` are corrections on the whole image's grid: 0 is unknown, else 1 + the class. Every step obeys them, and
        a last step has learnt from them.
        """
        return self.start(image, axes, spacing=spacing, region=region, channel=channel, marks=marks).finish()

    def steps(
        self,
        image: Image,
        axes: str | None = None,
        *,
        spacing: Spacing = None,
        region: Region = None,
        channel: Channel | None = None,
        marks: Image | None = None,
    ) -> Iterator[Step]:
        """Like `adapt`, but each iteration runs only when its step is asked for."""
        return iter(self.start(image, axes, spacing=spacing, region=region, channel=channel, marks=marks))

    def calibrate(
        self,
        images: Iterable[Image],
        axes: str | None = None,
        *,
        channel: Channel | None = None,
        skip_unusable: bool = False,
    ) -> StudyCalibration | None:
        """Choose the range, polarity, zoom and statistics once, from a few images, for all later ones like them.

        Nothing is chosen if most of these images are unlike each other, or if nothing is left open.
        """
        checks = getattr(self.settings, "check_statistics", False) and bool(self.network.anatomy.batch_norms)

        def calibrated(scan: Scan) -> list[StudyCalibration]:
            one = Calibration(self.network, scan, chooses=self.settings.calibrate)
            return [] if one.is_blank else [one.for_study(with_statistics=checks)]

        each = []
        for image in images if checks or (self.settings.calibrate and open_fields(self.model.card)) else ():
            with suppress(*[TTAError] * skip_unusable), explained("Cannot calibrate"):
                each += self._fallback.retrying(partial(calibrated, self.read(image, axes, channel=channel)))
        self.study_calibration = common_calibration(each)
        return self.study_calibration

    def reset(self) -> None:
        """Forget all earlier images."""
        self.resume(StreamState())

    def carried(self) -> StreamState:
        """What the next image inherits in a continual stream."""
        return self._latest.carried() if self._latest else self._inherited

    def resume(self, state: StreamState) -> None:
        """Let the next image of a continual stream start from that state."""
        self._latest, self._inherited = None, state

    def start(
        self,
        image: Image,
        axes: str | None = None,
        *,
        spacing: Spacing = None,
        region: Region = None,
        channel: Channel | None = None,
        marks: Image | None = None,
    ) -> Run:
        """A run on a new image, at step 0."""
        scan = self.read(image, axes, spacing=spacing, channel=channel)
        checked = self._checked(scan, marks)
        prepared, inherited = self._prepare(scan, region), self.carried()
        with explained("Cannot prepare the image"):
            batched = BatchedImage(*prepared, self.tile, self.settings.batch_size)
        self._latest = self._fallback.retrying(
            lambda: Run(
                self._method(), batched, inherited, replayer=self.replayer, fallback=self._fallback, marks=checked
            )
        )
        return self._latest

    def redo(self, image: Image | None = None, region: Region = None, marks: Image | None = None) -> Run:
        """A run with the present settings, from the state before the latest image: on that, or on one in its place.

        It has only the `marks` that are given here. If nothing else differs, only the learning from them is left to do.
        """
        if self._latest is None:
            raise TTAError("There is no image to adapt to again.")
        before, prepared = self._latest.calibration, None
        scan = before.scan if image is None else self.read(image)
        checked = self._checked(scan, marks)
        if image is not None:
            prepared = self._prepare(scan, region)
        elif (before.chooses, before.study) != (self.settings.calibrate, self.study_calibration):
            box = self._latest.image.box.values()
            prepared = self._prepare(before.scan, [slice(part.start, part.stop) for part in box])
        latest = self._latest
        self._latest = self._fallback.retrying(lambda: latest.branch(self._method(), self.tile, prepared, checked))
        return self._latest

    def settings_file(
        self, axes: str | None = None, settings: Settings | None = None, channel: Channel | None = None
    ) -> SettingsFile:
        """The file that makes the same masks. It fixes the tile that memory allowed, since that changes them."""
        values = (settings or self.settings).model_dump()
        values["tile"] = values["tile"] or self._allowed_tile()
        return SettingsFile(
            method=self.method,
            settings=values,
            card=self.model.overrides,
            axes=axes,
            channel=channel,
            calibration=self.study_calibration,
        )

    def _method(self) -> Method:
        return self._method_type(self.network, self.settings)

    @property
    def tile(self) -> int:
        """The side of the largest square or cube that one pass takes."""
        return self.settings.tile or self._allowed_tile()

    def _allowed_tile(self) -> int:
        """Once a run has had to shrink its tiles, later ones keep them so."""
        if self._tile_fits is not self.network:
            self._fitting_tile, self._tile_fits = fitting_tile(self.network, self.settings.largest_scale), self.network
        if self._latest and not self._latest.settings.tile and self._latest.method.network is self.network:
            self._fitting_tile = self._latest.tile
        return self._fitting_tile

    def read(
        self, image: Image, axes: str | None = None, *, spacing: Spacing = None, channel: Channel | None = None
    ) -> Scan:
        """The image as this model takes it, with every axis named. Lazy data stays lazy."""
        with explained("Cannot prepare the image"):
            scan = for_model(_as_scan(image), axes, channel, self.model.card.image_channels)
            if not self.model.card.channel_order:
                scan = without_spare_channels(scan, self.model.card.image_channels)
            return scan if spacing is None else _with_spacing(scan, spacing)

    def _checked(self, scan: Scan, marks: Image | None) -> np.ndarray | None:
        return None if marks is None else marks_for(scan, marks, self.model.card.classes)

    def _prepare(self, scan: Scan, region: Region) -> tuple[Calibration, PreparedImage]:
        region = [region] if isinstance(region, slice) else region
        with explained("Cannot prepare the image"):
            if not region:  # Before any trial, and so that lazy data is read once.
                check_size(scan.data.shape, "The image")
                scan = scan.cropped({})

            def prepared() -> tuple[Calibration, PreparedImage]:
                calibration = Calibration(
                    self.network,
                    scan,
                    chooses=self.settings.calibrate,
                    study=self.study_calibration,
                    earlier=self._latest.calibration.on(self.network) if self._latest else None,
                )
                return calibration, prepare(scan, calibration.card, region)

            return self._fallback.retrying(prepared)


def _as_scan(image: Any) -> Scan:
    if isinstance(image, Scan):
        return image
    if isinstance(image, str | PathLike):
        return read_image(Path(image))
    if isinstance(image, torch.Tensor):
        image = image.numpy(force=True)
    data = image if hasattr(image, "chunks") else np.asarray(image)
    return Scan(data, UNKNOWN_AXIS * len(data.shape))


def _with_spacing(scan: Scan, spacing: Sequence[float]) -> Scan:
    if len(spacing) != len(scan.grid_axes) or not all(0 < step < np.inf for step in spacing):
        raise TTAError(f"The spacing needs a positive number for each of the axes {scan.grid_axes}, not {spacing}.")
    return replace(
        scan, geometry=scan.geometry.with_spacing(dict(zip(scan.grid_axes, map(float, spacing), strict=True)))
    )
