"""Show one result of a study at a time, and save the user's corrections of it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import napari
import numpy as np
from napari.layers import Labels, Layer
from qtpy.QtCore import QObject

from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.review import save_review
from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.gui.jobs.worker import Worker
from napari_tta.gui.layers.marks import is_unsaved, note_saved
from napari_tta.gui.layers.source import SOURCE_KEY
from napari_tta.gui.layers.styles import mask_colours, style
from napari_tta.gui.napari_internals import remove_layers
from napari_tta.gui.reader import LayerData, layer_data
from napari_tta.io.files import only_image, split_name
from napari_tta.io.marks import marks_between, marks_path
from napari_tta.io.scan import Scan

_PLACEMENT = ("scale", "translate", "units")


@dataclass(frozen=True)
class StudyResult:
    """An image of a study, and its mask's name within the results folder."""

    image: StudyInput
    out: Path
    mask: str


class ResultViewer(QObject):
    """Opens a result in place of the last. A mask with corrections that are not saved stays open."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer, self.worker = viewer, Worker()
        self.shown: StudyResult | None = None
        self._wanted: StudyResult | None = None
        self._layers: list[Layer] = []
        """The images, and last the mask."""
        self._saved: Scan | None = None
        """The mask as its file has it."""
        self._mask_values: tuple[int, ...] = (0, 1)
        self.worker.idle.connect(self._read_wanted)

    @property
    def is_open(self) -> bool:
        return bool(self._layers) and self._layers[-1] in self._viewer.layers

    @property
    def is_corrected(self) -> bool:
        return self.is_open and is_unsaved(self._layers[-1])

    def show(self, result: StudyResult) -> None:
        self._wanted = None if result == self.shown and self.is_open and not self.worker.is_busy else result
        self._read_wanted()

    def expect(self, mask_values: tuple[int, ...]) -> None:
        """A new run of the study, which may change the files."""
        self._mask_values, self.shown = mask_values, None

    def save(self, *, reviewed: bool) -> list[str]:
        """The mask on show, with its corrections as marks beside it. Returns notes for the user."""
        assert self.shown and self._saved
        painted, values, file = self._painted().copy(), self._mask_values, marks_path(self.shown.out / self.shown.mask)
        if len(values) == 2:  # To a model with one structure, every label is that structure.
            painted[~np.isin(painted, (0, values[0]))] = values[1]
        marks = marks_between(self._saved.data, painted, values)
        if file.exists():
            marks = np.where(marks, marks, only_image(file).read(as_labels=True).data)
        mask = replace(self._saved, data=painted, path=None)
        strokes = replace(mask, data=marks) if marks.any() else None
        notes = save_review(self.shown.out, self.shown.mask, mask, strokes, reviewed)
        self._saved = mask
        note_saved(self._layers[-1], self._layers[-1].data.copy())
        return notes

    def _painted(self) -> np.ndarray:
        """In the file's order of axes."""
        layer = self._layers[-1]
        return layer.data.transpose(np.argsort(layer.metadata[SOURCE_KEY].order))

    def _read_wanted(self) -> None:
        if self._wanted and not self.worker.is_busy:
            wanted, self._wanted = self._wanted, None
            self.worker.submit(partial(_read, wanted, self._mask_values), partial(self._add, wanted))

    def _add(self, result: StudyResult, read: tuple[list[LayerData], Scan]) -> None:
        before = self._layers[-1] if self.is_open else None
        remove_layers(self._viewer.layers, [] if self.is_corrected else self._layers)
        self._layers = [self._viewer.add_layer(Layer.create(*data)) for data in read[0]]
        self.shown, self._saved = result, read[1]
        note_saved(self._layers[-1], self._layers[-1].data.copy())
        if isinstance(before, Labels):
            self._layers[-1].brush_size = before.brush_size
        self._viewer.fit_to_view(layers=self._layers)


def _read(result: StudyResult, mask_values: tuple[int, ...]) -> tuple[list[LayerData], Scan]:
    named = [(one, f"{split_name(one.path)[0]}_{one.name}".rstrip("_")) for one in result.image.images]
    images, file = [layer_data(one.read(), name) for one, name in named], result.out / result.mask
    mask = only_image(file).read(as_labels=True).in_memory()
    labels, options, _ = layer_data(replace(mask, data=mask.data.copy()), split_name(file)[0], as_labels=True)
    options |= {key: images[0][1][key][-labels.ndim :] for key in _PLACEMENT if len(images[0][1][key]) >= labels.ndim}
    options |= style(Overlay.MASK) | {"colormap": mask_colours(mask_values)}
    return [*images, (labels, options, "labels")], mask
