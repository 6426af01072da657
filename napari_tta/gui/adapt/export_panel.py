"""Save the step on show."""

from functools import partial
from pathlib import Path

from napari.components import ViewerModel
from qtpy.QtCore import Signal
from qtpy.QtGui import QAction
from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton, QWidget

from napari_tta.errors import TTAError
from napari_tta.gui.adapt.exports import Export, mask_export, step_exports
from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.gui.jobs.session import Session
from napari_tta.gui.layers.labels import images_of
from napari_tta.gui.layers.marks import Marks
from napari_tta.gui.layers.overlays import Overlays
from napari_tta.gui.widgets.basics import agreed, button, form, row
from napari_tta.io.atomic import refuse_to_replace
from napari_tta.io.marks import marks_path

_HELP = {
    "Mask": "Save the mask on show, and your marks beside it. The file keeps the image's size and spacing.",
    "Probability": "How likely each pixel is to belong to a structure, or to each class.",
    "Heat map": "How sure the model is at each pixel (local ADIC). It is NaN away from any structure.",
    "Settings": "A file from which `napari-tta adapt --settings` makes this step's mask.",
    "Checkpoint": "The model as it is at this step, to use on images like this one.",
}


class ExportPanel(QWidget):
    """A button for the mask, a menu of the other exports, and the dialog that asks where it goes."""

    told = Signal(str)
    failed = Signal(str)

    def __init__(self, viewer: ViewerModel, session: Session, overlays: Overlays, marks: Marks) -> None:
        super().__init__()
        self._marks = marks
        self._viewer, self._session, self._overlays = viewer, session, overlays
        self._folder: Path | None = None
        self.mask_button = button("Export mask…", _HELP["Mask"], partial(self._export, "Mask"))
        menu, more = QMenu(self), QPushButton("More")
        menu.setToolTipsVisible(True)
        more.setMenu(menu)
        self.others = {name: QAction(f"Export {name.lower()}…", menu) for name in _HELP if name != "Mask"}
        for name, action in self.others.items():
            action.setToolTip(_HELP[name])
            action.triggered.connect(lambda _=False, name=name: self._export(name))
            menu.addAction(action)
        form(self).addRow(row(self.mask_button, more, stretch=0))

    def save(self, export: Export) -> None:
        try:
            if path := self.ask_where(export.name, export.suffixes):
                self._session.errand(partial(export.write, path), partial(self._on_saved, path))
        except TTAError as error:
            self.failed.emit(str(error))

    def _export(self, name: str) -> None:
        try:
            self.save(self._describe(name))
        except TTAError as error:
            self.failed.emit(str(error))

    def _describe(self, name: str) -> Export:
        if (result := self._session.result) is None:
            raise TTAError("There is nothing to export yet: press Run.")
        source, stem = result.anchor.source.path, result.anchor.source.stem or "image"
        if name != "Mask":
            return step_exports(result, stem)[name]
        layer = self._overlays.layers.get(Overlay.MASK)
        self._overlays.report_painting()
        if layer is None:
            raise TTAError("The mask's layer was deleted: move the step slider or press Run to get it back.")
        return mask_export(layer, self._marks.layer, stem, source)

    def ask_where(self, name: str, suffixes: tuple[str, ...]) -> Path | None:
        inputs = self._inputs()
        folder = self._folder or (inputs[0].parent if inputs[0] else Path.cwd())
        chosen, _ = QFileDialog.getSaveFileName(
            self,
            "Export",
            str(folder / name),
            " ".join(f"*{suffix}" for suffix in suffixes),
            # The dialog cannot ask for us: it does not know of a suffix that we add, or of inputs.
            options=QFileDialog.Option.DontConfirmOverwrite,
        )
        if not chosen:
            return None
        path = Path(chosen)
        refuse_to_replace(path, inputs)
        if not path.suffix:
            path = path.with_name(path.name + next(end for end in suffixes if name.endswith(end)))
            refuse_to_replace(path, inputs)
        if not path.name.lower().endswith(suffixes):
            raise TTAError(f"This is saved as {', '.join(suffixes)}, not as {path.suffix}.")
        self._folder = path.parent
        taken = [one.name for one in (path, marks_path(path)) if one.exists()]
        return path if not taken or agreed(self, f"Replace {' and '.join(taken)}?") else None

    def _inputs(self) -> list[Path | None]:
        """This run's image first, then its checkpoint and every other open image."""
        result = self._session.result
        return [
            result.anchor.source.path if result else None,
            result.anchor.source.checkpoint if result else None,
            *(image.source.path for image in images_of(self._viewer.layers)),
        ]

    def _on_saved(self, path: Path, note: str | None) -> None:
        self.told.emit(f"Saved {path.name}. {note or ''}".strip())
