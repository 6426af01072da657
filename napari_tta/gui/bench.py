"""The dock's models and adapters. Everything here runs on the worker's thread."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np

import napari_tta
from napari_tta.gui.layer_image import LayerImage
from napari_tta.io.scan import Scan
from napari_tta.methods.settings import Settings

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter
    from napari_tta.engine.run import Run
    from napari_tta.models.model import Model


@dataclass(frozen=True)
class Request:
    """All that the user has chosen."""

    model: str
    card: dict[str, Any]
    layer_id: object
    axes: str | None
    method: str
    settings: Settings
    image: LayerImage = field(compare=False)


@dataclass
class _Stream:
    adapter: "Adapter"
    layer_id: object = None
    fingerprint: tuple = ()


class Bench:
    def __init__(self, before_pass: Callable[[], None]) -> None:
        self._before_pass = before_pass
        self._loaded: tuple[tuple, Model] | None = None
        self._streams: dict[str, _Stream] = {}
        """By method, so that a look at another method does not end a continual stream."""

    def load(self, source: str) -> "Model":
        """Read again only if the file has changed, as it does during training."""
        key = (source, Path(source).stat().st_mtime_ns if Path(source).is_file() else None)
        if self._loaded is None or self._loaded[0] != key:
            self._loaded, self._streams = (key, napari_tta.load_model(source)), {}
        return self._loaded[1]

    def describe_hardware(self) -> str:
        from napari_tta.models.device import choose_hardware

        return choose_hardware().describe()

    def open_run(self, request: Request) -> "tuple[Adapter, Run]":
        """On the same layer again, the run starts from the state before that image, and reuses what it can."""
        model = self.load(request.model).with_card(**request.card)
        stream = self._streams.get(request.method)
        if stream is None or stream.adapter.model.card != model.card:
            stream = self._streams[request.method] = _Stream(napari_tta.Adapter(model, request.method))
            stream.adapter.network.before_pass = self._before_pass
        adapter, scan = stream.adapter, request.image.scan(request.axes, model.card.channels)
        adapter.settings, fingerprint = request.settings, _fingerprint(scan)
        if request.layer_id != stream.layer_id:
            run = adapter.start(scan)
        else:
            run = adapter.redo(None if fingerprint == stream.fingerprint else scan)
        stream.layer_id, stream.fingerprint = request.layer_id, fingerprint
        return adapter, run

    def reset(self) -> None:
        self._streams = {}


def _fingerprint(scan: Scan) -> tuple:
    """Of the contents, because a layer's array can be edited in place."""
    checksum = crc32(np.ravel(scan.data, order="K").view(np.uint8).data)
    return checksum, scan.data.shape, scan.data.strides, scan.axes, scan.spacing, scan.origin, scan.unit
