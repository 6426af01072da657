"""The Measure dock: it follows a Labels layer, and traces it again whenever it changes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Labels, Shapes
from qtpy.QtCore import QTimer
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QFileDialog, QPushButton, QVBoxLayout, QWidget

from napari_tta.analysis.tracing.result import Tracing
from napari_tta.engine.inspection import mask_at
from napari_tta.errors import TTAError
from napari_tta.gui.adapt.dock import open_adapt_dock
from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.gui.jobs.result import Result
from napari_tta.gui.jobs.worker import Worker
from napari_tta.gui.layers.labels import images_of, mask_scan, on_image
from napari_tta.gui.layers.layer_image import LayerImage
from napari_tta.gui.layers.regions import drawn_region, in_data
from napari_tta.gui.measure.report import SENSITIVITY_STEP, Report
from napari_tta.gui.measure.specimen import Specimen
from napari_tta.gui.measure.trace_layers import TraceLayers
from napari_tta.gui.widgets.basics import ERROR_STYLE, Dock, agreed, button, column, combo, form, plain_label, row
from napari_tta.gui.widgets.plot import Plot

_SETTLE_MS = 150
_FILE_KINDS = {"Branches (*.csv)": ".csv", "Centrelines (*.swc)": ".swc"}


class MeasureDock(Dock):
    """The choice of a mask, a region and a root, over the report. It works only while it is on show."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.worker, self.layers, self.report = Worker(), TraceLayers(self.viewer), Report()
        self._specimen: Specimen | None = None
        """What the report is of."""
        self._root: tuple[float, ...] | None = None
        self.masks = combo(self._choices, "The Labels layer to measure.")
        self.within = CheckBox(text="Only drawn shapes", tooltip="Measure only within the top Shapes layer's shapes.")
        self.set_root = QPushButton("Set root")
        self.set_root.setCheckable(True)
        self.set_root.setToolTip("Then click the cell body or the trunk. Without a root, cell bodies are looked for.")
        self.save = button("Save…", "Save the branches as a table, or the centrelines as SWC.", self._save)
        self.status = plain_label()
        self._due = QTimer(self)
        self._due.setSingleShot(True)
        self._due.setInterval(_SETTLE_MS)
        self._lay_out()
        self._connect()
        self._on_theme()

    @property
    def is_busy(self) -> bool:
        return self.worker.is_busy or self._due.isActive()

    def showEvent(self, event: QShowEvent | None) -> None:
        super().showEvent(event)
        self._due.start()

    def on_closed(self) -> None:
        self._due.stop()
        self.worker.close()
        self.viewer.layers.events.disconnect(self._on_layer_event)
        self.viewer.events.theme.disconnect(self._on_theme)
        self.viewer.mouse_drag_callbacks[:] = [one for one in self.viewer.mouse_drag_callbacks if one != self._on_press]
        self.layers.clear()

    def choose_point(self, position: Any, view_direction: Any = None) -> None:
        """A click on the canvas sets the root, or else chooses the branch under it."""
        branch, point = self.layers.nearest(position, view_direction) or (None, None)
        if self.set_root.isChecked() and (layer := self.masks.value):
            point = in_data(tuple(position), self.viewer, layer) if view_direction is None else point
            axes = LayerImage.from_layer(layer).source.axes
            self.set_root.setChecked(False)
            self._root = None if point is None else tuple(at for at, a in zip(point, axes, strict=True) if a != "C")
            self._due.start()
        elif branch is not None:
            self.report.setCurrentWidget(self.report.branches)
            self.report.branches.blockSignals(True)  # The view stays where it is.
            self.report.branches.select(branch)
            self.report.branches.blockSignals(False)
            self._colour()

    def _lay_out(self) -> None:
        choices = QWidget()
        rows = form(choices)
        rows.addRow("Mask", self.masks.native)
        rows.addRow("Colour by", self.report.measure.native)
        tools = row(self.within, self.set_root, stretch=0)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 2, 6, 4)
        layout.addWidget(column(choices, self.report.legend, tools, self.status, self.report, self.save, stretch=4))

    def _connect(self) -> None:
        self._due.timeout.connect(self._measure)
        self.masks.changed.connect(self._on_mask)
        self.within.changed.connect(lambda: self._due.start())
        self.report.restyled.connect(self._colour)
        self.report.branches.chosen.connect(self._on_branch)
        self.worker.failed.connect(partial(self._show_nothing, style=ERROR_STYLE))
        self.destroyed.connect(lambda _=None, worker=self.worker: worker.close())
        self.viewer.layers.events.connect(self._on_layer_event)
        self.viewer.events.theme.connect(self._on_theme)
        self.viewer.mouse_drag_callbacks.append(self._on_press)

    def _choices(self, _: object = None) -> list[tuple[str, Labels]]:
        layers = (one for one in reversed(self.viewer.layers) if isinstance(one, Labels))
        return [(one.name, one) for one in layers if one.metadata.get("overlay") in (None, Overlay.MASK)]

    def _on_layer_event(self, event: Any) -> None:
        """The layer list passes on the events of its layers. Undo shows only as `set_data`."""
        if event.type in ("inserted", "removed", "renamed"):
            self.masks.reset_choices()
            if event.type == "inserted" and event.value in self.masks.choices:
                self.masks.value = event.value
            self._due.start()
        elif event.type in ("scale", "translate", "units") and event.sources[0] is self.masks.value:
            self._on_mask()
        elif event.type in ("data", "set_data", "paint"):
            layer = event.sources[0]
            if layer is self.masks.value or (isinstance(layer, Shapes) and self.within.value):
                self._due.start()

    def _on_mask(self) -> None:
        self._specimen = self._root = None
        self._due.start()

    def _on_press(self, viewer: object, event: Any) -> Iterator[None]:
        position, direction = event.position, event.view_direction if self.viewer.dims.ndisplay == 3 else None
        yield
        if event.type == "mouse_release" and self.isVisible():
            self.choose_point(position, direction)

    def _measure(self) -> None:
        if not self.isVisible():
            return
        if self.worker.is_busy:
            self._due.start()
        elif (layer := self.masks.value) is None:
            self._show_nothing("There is no mask to measure yet. Make one in the Adapt dock, or open one.")
        else:
            try:
                specimen = self._specimen_of(layer)
            except TTAError as error:
                self._show_nothing(str(error), ERROR_STYLE)
                return
            self.worker.submit(partial(_trace, specimen, self._specimen), partial(self._on_traced, layer))

    def _result_in(self, layer: Labels) -> Result | None:
        adapt = open_adapt_dock(self.viewer)
        return adapt.session.result if adapt and adapt.overlays.layers.get(Overlay.MASK) is layer else None

    def _specimen_of(self, layer: Labels) -> Specimen:
        images = images_of(self.viewer.layers)
        labels, result = on_image(LayerImage.from_layer(layer), images), self._result_in(layer)
        image = result.run.image.scan if result else next((one.data for one in images if one.covers(labels)), None)
        region = drawn_region(self.viewer, layer) if self.within.value else None
        return Specimen(mask_scan(labels), image, region, self._root)

    def _on_traced(self, layer: Labels, traced: tuple[Specimen, Tracing] | None) -> None:
        if traced is None or layer is not self.masks.value:
            return
        self._specimen, tracing = traced
        axes = LayerImage.from_layer(layer).source.axes
        self._tell("")
        self.layers.show(tracing, layer, axes.index("C") if "C" in axes else None)
        self.report.fill(tracing)
        if (result := self._result_in(layer)) and (adapt := open_adapt_dock(self.viewer)):
            now, step = result.step.settings.threshold, SENSITIVITY_STEP / 100
            thresholds = np.clip([now - step, now + step], 0.01, 0.99).tolist()
            adapt.session.errand(
                lambda: [mask_at(result.step, one) for one in thresholds], partial(self._compare, *traced)
            )

    def _compare(self, specimen: Specimen, tracing: Tracing, masks: list[np.ndarray]) -> None:
        """With the step's masks at other thresholds, unless there is newer work to do."""
        if tracing is self.report.tracing and self.isVisible() and not self.worker.is_busy:
            labels = sorted({one.label for one in tracing.traces})
            self.worker.submit(lambda: [specimen.trace(mask, labels) for mask in masks], self.report.compare)

    def _show_nothing(self, why: str, style: str = "") -> None:
        self._specimen = None
        self.layers.clear()
        self.report.fill(None)
        self._tell(why, style)

    def _tell(self, message: str, style: str = "") -> None:
        self.status.setText(message)
        self.status.setStyleSheet(style)
        self.status.setVisible(bool(message))

    def _on_branch(self, row: tuple[Any, ...]) -> None:
        self.layers.centre_on(row[0])
        self._colour()

    def _colour(self) -> None:
        chosen = self.report.branches.selected
        self.layers.colour(self.report.values, self.report.limits, chosen and chosen[0])

    def _on_theme(self) -> None:
        for plot in self.findChildren(Plot):
            plot.use_theme(self.viewer.theme)

    def _save(self) -> None:
        if (tracing := self.report.tracing) is None:
            return
        source = LayerImage.from_layer(self.masks.value).source
        start = (source.path.parent if source.path else Path.cwd()) / (source.stem or "trace")
        chosen, kind = QFileDialog.getSaveFileName(self, "Save", str(start), ";;".join(_FILE_KINDS))
        if chosen:
            has_suffix = chosen.lower().endswith(tuple(_FILE_KINDS.values()))
            path = Path(chosen if has_suffix else chosen + _FILE_KINDS.get(kind, ".csv"))
            # The dialog has asked only about the name that was typed.
            taken = [one.name for one in tracing.files(path) if one.exists() and one != Path(chosen)]
            try:
                if not taken or agreed(self, f"Replace {taken[0]}{' and others' * (len(taken) > 1)}?"):
                    self._tell(f"Saved {', '.join(one.name for one in tracing.save(path))}.")
            except TTAError as error:
                self._tell(str(error), ERROR_STYLE)


def _trace(specimen: Specimen, earlier: Specimen | None) -> tuple[Specimen, Tracing] | None:
    if earlier and specimen.is_like(earlier):
        return None
    specimen = specimen.copied()
    tracing = specimen.trace()
    tracing.branches  # noqa: B018 - imports pandas and makes the table off the GUI thread
    return specimen, tracing
