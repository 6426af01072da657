"""The dock's models and adapters. Everything here runs on the worker's thread."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np

import napari_tta
from napari_tta.gui.layers.layer_image import LayerImage
from napari_tta.io.scan import Scan
from napari_tta.methods.settings import Settings
from napari_tta.models.sources.card_file import card_path

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter
    from napari_tta.engine.run import Run
    from napari_tta.models.model import Model


@dataclass(frozen=True)
class ModelChoice:
    source: str
    card: dict[str, Any]
    trust: bool


@dataclass(frozen=True)
class Request:
    """All that the user has chosen."""

    model: ModelChoice
    layer_id: object
    axes: str | None
    bounds: tuple[tuple[int, int], ...] | None
    method: str
    settings: Settings
    image: LayerImage = field(compare=False)


@dataclass
class _Stream:
    adapter: "Adapter"
    layer_id: object = None
    fingerprint: tuple = ()


class AdapterPool:
    def __init__(self, before_pass: Callable[[], None]) -> None:
        self._before_pass = before_pass
        self._loaded: tuple[tuple, Model] | None = None
        self._streams: dict[str, _Stream] = {}
        """By method, so that a look at another method does not end a continual stream."""

    def load(self, choice: ModelChoice) -> "Model":
        """Read again only if the files have changed, as they do during training."""
        files = Path(choice.source), card_path(Path(choice.source))
        key = (choice, *(file.stat().st_mtime_ns for file in files if file.is_file()))
        if self._loaded is None or self._loaded[0] != key:
            model = napari_tta.load_model(choice.source, trust=choice.trust, **choice.card)
            self._loaded, self._streams = (key, model), {}
        return self._loaded[1]

    def describe_hardware(self) -> str:
        from napari_tta.models.runtime.device import choose_hardware

        return choose_hardware().describe()

    def open_run(self, request: Request) -> "tuple[Adapter, Run]":
        """On the same layer again, the run starts from the state before that image, and reuses what it can."""
        model, scan, region = self._inputs(request)
        if request.method not in self._streams:
            self._streams[request.method] = _Stream(napari_tta.Adapter(model, request.method))
        stream, fingerprint = self._streams[request.method], (*_fingerprint(scan), region)
        adapter = stream.adapter
        adapter.settings, adapter.network.before_pass = request.settings, self._before_pass
        if request.layer_id != stream.layer_id:
            run = adapter.start(scan, region=region)
        else:
            run = adapter.redo() if fingerprint == stream.fingerprint else adapter.redo(scan, region)
        stream.layer_id, stream.fingerprint = request.layer_id, fingerprint
        return adapter, run

    def network_input(self, request: Request) -> np.ndarray:
        from napari_tta.preprocessing.prepared import prepare

        model, scan, region = self._inputs(request)
        return prepare(scan, model.card, region).samples.numpy().squeeze()

    def reset(self) -> None:
        self._streams = {}

    def _inputs(self, request: Request) -> "tuple[Model, Scan, list[slice] | None]":
        from napari_tta.preprocessing.prepared import widened

        model = self.load(request.model)
        scan = request.image.scan(request.axes, model.card.image_channels)
        if request.bounds is None:
            return model, scan, None
        region = [slice(*ends) for axis, ends in zip(scan.axes, request.bounds, strict=False) if axis != "C"]
        return model, scan, widened(region, scan, model.card)


def _fingerprint(scan: Scan) -> tuple:
    """Of the contents where they are in memory, because a layer's array can be edited in place."""
    data = scan.data
    contents = (
        (crc32(np.ravel(data, "K").view(np.uint8).data), data.strides) if isinstance(data, np.ndarray) else id(data)
    )
    return contents, data.shape, scan.axes, scan.spacing, scan.origin, scan.unit
