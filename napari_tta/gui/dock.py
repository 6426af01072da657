"""The Adapt dock: it lays out the panels, and connects them to the session and the layers."""

from dataclasses import replace
from functools import partial
from typing import Any

import napari
from magicgui.widgets import CheckBox
from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import QApplication, QTabWidget, QVBoxLayout, QWidget

from napari_tta.errors import TTAError
from napari_tta.gui.bench import Request
from napari_tta.gui.export_panel import ExportPanel
from napari_tta.gui.frames import Frame, Overlay
from napari_tta.gui.image_panel import ImagePanel
from napari_tta.gui.method_panel import MethodPanel
from napari_tta.gui.model_panel import ModelPanel
from napari_tta.gui.overlay_panel import OverlayPanel
from napari_tta.gui.overlays import Overlays
from napari_tta.gui.regions import Part
from napari_tta.gui.session import Session
from napari_tta.gui.status import Status
from napari_tta.gui.timeline import Timeline
from napari_tta.gui.widgets import aside, button, form, plain_label, row, scrolling

_LONGEST_LIVE_SECONDS = 60


class AdaptDock(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        # napari hands plugins a proxy, through which no layer is identical to itself.
        self._viewer = viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.session = Session()
        choices = QWidget()
        rows = form(choices)
        self.models = ModelPanel(self.session, rows)
        self.images = ImagePanel(viewer, rows)
        self.methods = MethodPanel(rows)
        self.live = CheckBox(
            value=True, text="Live", tooltip="After a run, a change of a setting runs again by itself."
        )
        rows.addRow("Work on", row(self.images.part, self.live, stretch=0))
        self.toggles = OverlayPanel()
        self.overlays = Overlays(viewer, self._on_eye)
        self.exports = ExportPanel(viewer, self.session, self.overlays)
        self.timeline = Timeline(lambda: not self.session.is_busy)
        self.status = Status(self.session)
        self.hardware = aside(plain_label("Looking for a GPU…"))
        self.run_button = button("Run", "Adapt to the image, from the state before it.", self.run)
        self.step_button = button("Step", "Do one more iteration.", self.step)
        self.stop_button = button(
            "Stop", "Stop after this pass of the network; Run or Step goes on.", self.session.stop
        )
        self.reset_button = button(
            "Reset", "Go back to the source weights. Masks that you painted on stay.", self.reset
        )
        self._lay_out(choices)
        self._connect()
        for overlay in (Overlay.MASK, Overlay.BREAKS):
            self.toggles.toggles[overlay].value = True
        # After the dock is on show, since this imports torch.
        QTimer.singleShot(0, self._load_first_model)

    def run(self) -> None:
        if request := self._request():
            self.session.start(request)

    def step(self) -> None:
        run, request = self.session.run, self._request()
        if run and run.is_finished and request == self.session.request:
            counts = [stage.count_setting for stage in run.method.stages() if stage.count_setting]
            count = getattr(run.settings, counts[-1]) if counts else 0
            if not counts or count == run.settings.descriptions()[counts[-1]].high:
                self.status.tell("This method has no further iteration.")
                return
            self.methods.panel.set(**{counts[-1]: count + 1})
        if request:
            self.session.start(replace(request, settings=self.methods.settings), iterations=1)

    def reset(self) -> None:
        self.session.reset()
        self.overlays.clear()
        self.toggles.show_frame(None)
        self.status.tell("Back at the source weights.")

    def event(self, event: QEvent | None) -> bool:
        # napari closes a dock by taking its widget's parent away.
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._close()
        return super().event(event)

    def _lay_out(self, choices: QWidget) -> None:
        self.tabs = QTabWidget()
        self.tabs.addTab(self.methods.page, "Settings")
        self.tabs.addTab(scrolling(self.exports), "Export")
        self.tabs.addTab(scrolling(self.models.editor), "Model card")
        buttons = row(self.run_button, self.step_button, self.stop_button, self.reset_button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 2, 6, 2)
        layout.setSpacing(5)
        for widget in (choices, buttons, self.status, self.timeline, self.toggles, self.tabs, self.hardware):
            layout.addWidget(widget, int(widget is self.tabs))
        self.setMinimumWidth(370)

    def _connect(self) -> None:
        session = self.session
        session.changed.connect(self._refresh)
        session.opened.connect(self._on_opened)
        session.frame_ready.connect(self._on_frame)
        session.run_failed.connect(self.overlays.mark_failed)
        self.models.told.connect(self.status.tell)
        self.models.loaded.connect(self._on_model)
        self.models.editor.input_asked.connect(self._show_network_input)
        self.methods.tuned.connect(self._on_tuned)
        self.methods.display_changed.connect(lambda values: session.change_display(**values))
        self.timeline.moved.connect(session.show)
        self.toggles.toggled.connect(self._on_toggle)
        self.exports.told.connect(self.status.tell)
        self.exports.failed.connect(self.status.complain)
        self._viewer.layers.events.removed.connect(self._on_layer_removed)
        self.destroyed.connect(session.close)
        if application := QApplication.instance():
            application.aboutToQuit.connect(session.close)

    def _request(self) -> Request | None:
        images, methods = self.images, self.methods
        try:
            image, bounds = images.image(), images.bounds()
        except TTAError as error:
            self.status.complain(str(error))
            return None
        self.status.tell("")
        layer_id, axes = images.layer.value.unique_id, images.axes.value.strip() or None
        return Request(self.models.choice, layer_id, axes, bounds, methods.method.value, methods.settings, image)

    def _on_tuned(self) -> None:
        layer, latest = self.images.layer.value, self.session.latest_request
        if not (self.live.value and layer and latest and latest.layer_id == layer.unique_id):
            return
        if self.images.part.value is Part.WHOLE and (self.session.seconds_in_all or 0) > _LONGEST_LIVE_SECONDS:
            self.images.part.value = Part.VISIBLE
        if request := self._request():
            self.session.start(request, live=True)

    def _load_first_model(self) -> None:
        self.session.errand(self.session.bench.describe_hardware, self.hardware.setText)
        self.models.load()

    def _on_model(self) -> None:
        if self.models.model:
            self.images.expect_channels(self.models.model.card.channels)

    def _show_network_input(self) -> None:
        def add(array: Any) -> None:
            self._viewer.add_image(array, name="network input", rgb=False, metadata={"overlay": "network input"})

        if request := self._request():
            self.session.errand(partial(self.session.bench.network_input, request), add)

    def _on_opened(self) -> None:
        request, run, adapter = self.session.request, self.session.run, self.session.adapter
        assert request and run and adapter
        layer = next((layer for layer in self._viewer.layers if layer.unique_id == request.layer_id), None)
        subject, axes = run.workspace.subject, run.axes[: len(request.image.units)]
        origin = replace(request.image.origin, axes=axes, header=subject.scan.header, checkpoint=adapter.model.path)
        corner = [subject.box[axis].start if axis in subject.box else 0 for axis in axes]
        self.overlays.attach(layer, origin, request.image.level, corner if subject.box else ())

    def _on_frame(self, frame: Frame) -> None:
        kept = len(self.overlays.edits.kept)
        self.overlays.show(frame)
        self.toggles.show_frame(frame)
        if len(self.overlays.edits.kept) > kept:
            self.status.tell(f"Your painting is kept in the layer “{self.overlays.edits.kept[-1].name}”.")

    def _on_toggle(self, overlay: Overlay, visible: bool) -> None:
        self.overlays.set_visible(overlay, visible)
        self.session.set_overlays(self.overlays.wanted)

    def _on_eye(self, overlay: Overlay, visible: bool) -> None:
        self.toggles.toggles[overlay].value = visible

    def _on_layer_removed(self, event: Any) -> None:
        latest = self.session.latest_request
        if self.session.is_running and latest and latest.layer_id == event.value.unique_id:
            self.session.stop()
            self.status.tell("Stopped, because the image was removed.")

    def _refresh(self) -> None:
        session, run = self.session, self.session.run
        self.stop_button.enabled = session.is_running or session.is_scoring
        self.step_button.enabled = not session.is_running
        steps = list(run.steps) if run else []
        self.timeline.show_steps([step.label for step in steps], session.index, len(run.plan) if run else 0)

    def _close(self) -> None:
        self.session.close()
        self.overlays.close()
        self.images.close()
        self._viewer.layers.events.removed.disconnect(self._on_layer_removed)
