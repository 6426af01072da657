"""Show one result of a study at a time."""

from functools import partial
from pathlib import Path
from typing import Any

import napari
from napari.layers import Layer
from qtpy.QtCore import QObject

from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.gui.jobs.worker import Worker
from napari_tta.gui.layers.styles import mask_colours, style
from napari_tta.gui.napari_internals import remove_layers
from napari_tta.gui.reader import LayerData, layer_data
from napari_tta.io.files import only_image, split_name

_PLACEMENT = ("scale", "translate", "units")


class ResultViewer(QObject):
    """Opens an image of a study with its mask, in place of the last, unless the user has painted on that."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self.worker = Worker()
        self._layers: list[Layer] = []
        self._wanted: tuple[StudyInput, Path] | None = None
        self._asked: tuple[StudyInput, Path] | None = None
        self._mask_values: tuple[int, ...] = (0, 1)
        self.worker.idle.connect(self._read_wanted)

    def show(self, image: StudyInput, mask: Path) -> None:
        is_there = self._layers and all(layer in self._viewer.layers for layer in self._layers)
        if (image, mask) != self._asked or not (self.worker.is_busy or is_there):
            self._wanted = self._asked = image, mask
            self._read_wanted()

    def expect(self, mask_values: tuple[int, ...]) -> None:
        """A new study, which may change the files."""
        self._mask_values, self._asked = mask_values, None

    def _read_wanted(self) -> None:
        if self._wanted and not self.worker.is_busy:
            wanted, self._wanted = self._wanted, None
            self.worker.submit(partial(_read, *wanted, self._mask_values), self._add)

    def _add(self, found: list[LayerData]) -> None:
        remove_layers(self._viewer.layers, self._layers)
        self._layers = [self._viewer.add_layer(Layer.create(*data)) for data in found]
        self._layers[-1].events.paint.connect(self._keep_painted)
        self._viewer.fit_to_view(layers=self._layers)

    def _keep_painted(self, event: Any) -> None:
        if event.source in self._layers:
            self._layers = []


def _read(image: StudyInput, mask: Path, mask_values: tuple[int, ...]) -> list[LayerData]:
    named = [(one, f"{split_name(one.path)[0]}_{one.name}".rstrip("_")) for one in image.images]
    images = [layer_data(one.read(), name) for one, name in named]
    labels, options, _ = layer_data(only_image(mask).read(as_labels=True), split_name(mask)[0], as_labels=True)
    placement = images[0][1]
    if len(placement["scale"]) == labels.ndim:
        options |= {key: placement[key] for key in _PLACEMENT}
    options |= style(Overlay.MASK) | {"colormap": mask_colours(mask_values)}
    return [*images, (labels, options, "labels")]
