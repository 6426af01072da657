"""The dock's models and adapters. Everything here runs on the worker's thread."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache

import napari_tta
from napari_tta.gui.jobs.request import ModelChoice, Request
from napari_tta.io.scan import Scan
from napari_tta.models.sources.card_file import card_path

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter
    from napari_tta.engine.run import Run, StreamState
    from napari_tta.models.model import Model
    from napari_tta.models.runtime.device import DeviceList

_REMEMBERED_STATES = 8
"""Each is several times the size of the weights."""


class _Stream:
    """One method's adapter, and the images that it has seen. No image ever starts from its own updates."""

    def __init__(self, adapter: "Adapter") -> None:
        self.adapter = adapter
        self._source = self._end = adapter.carried()
        self._seen: list[Hashable] = []
        self._before: LRUCache[Hashable, StreamState] = LRUCache(_REMEMBERED_STATES)
        self._latest: Request | None = None

    def open(self, request: Request, scan: Scan, region: list[slice] | None) -> "Run":
        key, latest = request.image.key, self._latest
        if latest and latest.image.key == key:
            is_same = latest.image is request.image and latest.bounds == request.bounds
            run = self.adapter.redo(None if is_same else scan, region, request.marks)
        else:
            if latest and latest.image.key == self._seen[-1]:
                self._end = self.adapter.carried()
            self._latest = None
            self.adapter.resume(self._before.get(key, self._source) if key in self._seen else self._end)
            run = self.adapter.start(scan, region=region, marks=request.marks)
            self._seen += [key] * (key not in self._seen)
        self._latest, self._before[key] = request, run.starts_from
        return run


class AdapterPool:
    """The loaded model, and an adapter for each method, so that a look at another method ends no continual stream."""

    def __init__(self, before_pass: Callable[[], None]) -> None:
        self._before_pass = before_pass
        self._loaded: tuple[tuple, Model] | None = None
        self._streams: dict[str, _Stream] = {}

    def load(self, choice: ModelChoice) -> "Model":
        """Read again only if the files have changed, as they do during training."""
        files = Path(choice.source), card_path(Path(choice.source))
        key = (choice, *(file.stat().st_mtime_ns for file in files if file.is_file()))
        if self._loaded is None or self._loaded[0] != key:
            model = napari_tta.load_model(choice.source, trust=choice.trust, **choice.card)
            self._loaded, self._streams = (key, model), {}
        return self._loaded[1]

    def devices(self) -> "DeviceList":
        from napari_tta.models.runtime.device import usable_devices

        return usable_devices()

    def open_run(self, request: Request) -> "tuple[Adapter, Run, str]":
        """With the image's axes. On the same image again, the run starts from the state before that image."""
        (model, scan, region, axes), method = self._inputs(request), request.choices.method
        if method not in self._streams:
            self._streams[method] = _Stream(napari_tta.Adapter(model, method, device=request.choices.model.device))
        adapter = self._streams[method].adapter
        adapter.settings, adapter.network.before_pass = request.choices.settings, self._before_pass
        return adapter, self._streams[method].open(request, scan, region), axes

    def network_input(self, request: Request) -> np.ndarray:
        model, scan, region, _ = self._inputs(request)
        adapter = napari_tta.Adapter(model, "source", calibrate=request.choices.settings.calibrate)
        return adapter.start(scan, region=region).image.samples.numpy().squeeze()

    def teach(self, requests: list[Request], path: Path, progress: Callable[[int, int], None]) -> None:
        """From each request's image and marks, and into a file."""
        inputs = [self._inputs(request) for request in requests]
        examples = [(scan, request.marks) for (_, scan, _, _), request in zip(inputs, requests, strict=True)]
        napari_tta.teach(inputs[0][0], examples, progress=progress).save(path)

    def reset(self) -> None:
        self._streams = {}

    def _inputs(self, request: Request) -> "tuple[Model, Scan, list[slice] | None, str]":
        from napari_tta.preprocessing.prepared import widened

        model, chosen = self.load(request.choices.model), request.choices.image
        whole = request.image.scan(chosen.axes, model.card.image_channels)
        scan = whole if chosen.channel is None else whole.with_channel(chosen.channel)
        if request.bounds is None:
            return model, scan, None, whole.axes
        region = [slice(*ends) for axis, ends in zip(whole.axes, request.bounds, strict=False) if axis != "C"]
        return model, scan, widened(region, scan, model.card), whole.axes
