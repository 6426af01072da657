"""The Adapt dock: it lays out the panels, and connects them to the session and the layers."""

from dataclasses import replace
from functools import partial
from typing import Any

import napari
from magicgui.widgets import CheckBox
from napari.utils.events import EventEmitter
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QTabWidget, QVBoxLayout, QWidget

from napari_tta.errors import TTAError
from napari_tta.gui.adapt.export_panel import ExportPanel
from napari_tta.gui.adapt.image_panel import ImagePanel
from napari_tta.gui.adapt.method_panel import MethodPanel
from napari_tta.gui.adapt.model_panel import ModelPanel
from napari_tta.gui.adapt.overlay_panel import OverlayPanel
from napari_tta.gui.adapt.settings_files import SettingsFiles
from napari_tta.gui.jobs.adapter_pool import Request
from napari_tta.gui.jobs.rendering import Overlay, RenderedStep
from napari_tta.gui.jobs.session import Session
from napari_tta.gui.layers.anchor import Anchor
from napari_tta.gui.layers.overlays import Overlays
from napari_tta.gui.layers.regions import Part
from napari_tta.gui.widgets.basics import Dock, aside, button, form, plain_label, row, scrolling
from napari_tta.gui.widgets.status import Status
from napari_tta.gui.widgets.timeline import Timeline

_LONGEST_LIVE_SECONDS = 60
_LAST_PASS_MS = 1000

dock_opened = EventEmitter(type_name="dock_opened")
"""With each new Adapt dock as its `dock`, for the docks that follow one."""


class AdaptDock(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        viewer = self.viewer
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
        self.overlays = Overlays(viewer)
        self.exports = ExportPanel(viewer, self.session, self.overlays)
        self.files = SettingsFiles(self.models, self.images, self.methods, self.exports)
        self.timeline = Timeline(self.session)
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
        dock_opened(dock=self)

    def run(self) -> None:
        if request := self._request():
            self.session.start(request)

    def run_again(self) -> None:
        """On the image and the part on show, with the settings in the panel."""
        if request := self.session.request:
            self.status.tell("")
            self.session.start(replace(request, method=self.methods.method.value, settings=self.methods.settings))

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
        self._forget_run("Back at the source weights.")
        self.session.reset()
        self.overlays.clear()

    def _lay_out(self, choices: QWidget) -> None:
        self.tabs = QTabWidget()
        self.tabs.addTab(self.methods.page, "Settings")
        self.tabs.addTab(scrolling(self.exports), "Export")
        self.tabs.addTab(scrolling(self.models.editor), "Model card")
        self.tabs.setCornerWidget(row(self.files.load, self.files.save))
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
        self.toggles.toggled.connect(self.overlays.set_visible)
        self.overlays.switched.connect(self._on_switched)
        for panel in (self.exports, self.files):
            panel.told.connect(self.status.tell)
            panel.failed.connect(self.status.complain)
        self.files.loaded.connect(self._on_tuned)
        self.viewer.layers.events.removed.connect(self._on_layer_removed)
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
        self.session.errand(self.session.adapters.describe_hardware, self.hardware.setText)
        self.models.load()

    def _on_model(self) -> None:
        if self.models.model:
            self.images.expect_channels(self.models.model.card.image_channels)

    def _show_network_input(self) -> None:
        def add(array: Any) -> None:
            self.viewer.add_image(array, name="network input", rgb=False, metadata={"overlay": "network input"})

        if request := self._request():
            self.session.errand(partial(self.session.adapters.network_input, request), add)

    def _on_opened(self) -> None:
        request, run, adapter = self.session.request, self.session.run, self.session.adapter
        assert request and run and adapter
        layer = next(layer for layer in self.viewer.layers if layer.unique_id == request.layer_id)
        self._attach(Anchor.of(layer, request, run, adapter.model.path))
        self._on_image_data()

    def _attach(self, anchor: Anchor | None) -> None:
        if self.overlays.anchor:
            self.overlays.anchor.layer.events.data.disconnect(self._on_image_data)
        if anchor:
            anchor.layer.events.data.connect(self._on_image_data)
        self.overlays.attach(anchor)

    def _on_image_data(self) -> None:
        if self.overlays.anchor and not self.overlays.anchor.fits:
            self._forget_run("The image has changed its shape: press Run.")
            self.overlays.clear()

    def _forget_run(self, why: str) -> None:
        self._attach(None)
        self.session.forget_run()
        self.toggles.show_frame(None)
        self.status.tell(why)

    def _on_frame(self, frame: RenderedStep) -> None:
        kept = len(self.overlays.edits.kept)
        self.overlays.show(frame)
        self.toggles.show_frame(frame)
        if len(self.overlays.edits.kept) > kept:
            self.status.tell(f"Your painting is kept in the layer “{self.overlays.edits.kept[-1].name}”.")

    def _on_switched(self, overlay: Overlay, visible: bool) -> None:
        if overlay in self.toggles.toggles:
            self.toggles.toggles[overlay].value = visible
        self.session.set_overlays(self.overlays.wanted)

    def _on_layer_removed(self, event: Any) -> None:
        session, gone = self.session, event.value.unique_id
        was_shown, is_next = (one and one.layer_id == gone for one in (session.request, session.latest_request))
        message = "Stopped, because the image was removed." if is_next and session.is_running else ""
        if was_shown and is_next:
            self._forget_run(message)
        elif is_next:
            session.stop()
            self.status.tell(message)
        elif was_shown:
            self._attach(None)
            session.forget_run(keep_next=True)

    def _refresh(self) -> None:
        self.stop_button.enabled = self.session.is_running or self.session.is_scoring
        self.step_button.enabled = not self.session.is_running

    def on_closed(self) -> None:
        self.session.close()
        self._attach(None)
        self.overlays.close()
        self.images.close()
        self.viewer.layers.events.removed.disconnect(self._on_layer_removed)
        if self.models.model:  # Or else torch may not be loaded.
            from napari_tta.engine.devices.memory import release_memory

            QTimer.singleShot(_LAST_PASS_MS, release_memory)
