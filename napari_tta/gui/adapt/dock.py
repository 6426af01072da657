"""The Adapt dock: it lays out the panels, and connects them to the session and the layers."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari
from magicgui.widgets import CheckBox
from napari.utils.events import EventEmitter
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QTabWidget, QVBoxLayout, QWidget

from napari_tta.errors import TTAError
from napari_tta.gui.adapt.correction_panel import CorrectionPanel
from napari_tta.gui.adapt.export_panel import ExportPanel
from napari_tta.gui.adapt.image_panel import ImagePanel
from napari_tta.gui.adapt.mask_sliders import MaskSliders
from napari_tta.gui.adapt.method_panel import MethodPanel
from napari_tta.gui.adapt.model_panel import ModelPanel
from napari_tta.gui.adapt.overlay_panel import OverlayPanel
from napari_tta.gui.adapt.settings_files import SettingsFiles
from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.gui.jobs.request import Choices, Request
from napari_tta.gui.jobs.result import Result
from napari_tta.gui.jobs.session import Session, State
from napari_tta.gui.layers.marks import Marks
from napari_tta.gui.layers.overlays import Overlays, is_overlay
from napari_tta.gui.layers.regions import Part, go_to_structure
from napari_tta.gui.widgets.basics import Dock, aside, button, column, form, plain_label, row, scrolling
from napari_tta.gui.widgets.status import Status
from napari_tta.gui.widgets.timeline import Timeline
from napari_tta.gui.widgets.unsaved_marks import UnsavedMarksGuard

if TYPE_CHECKING:
    from napari_tta.models.runtime.device import DeviceList

_LONGEST_LIVE_SECONDS = 60
_LAST_PASS_MS = 1000
_PIN_HELP = "Pin what auto chose for the mask on show, so that every later image is treated alike."

dock_opened = EventEmitter(type_name="dock_opened")
"""With each new Adapt dock as its `dock`, for the docks that follow one."""


class AdaptDock(Dock):
    """The dock that chooses a model, an image and a method, runs them, and exports the result."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        viewer = self.viewer
        self.session = Session()
        choices, details, method = QWidget(), QWidget(), QWidget()
        rows, detail_rows = form(choices), form(details)
        self.images = ImagePanel(viewer, rows, detail_rows)
        self.models = ModelPanel(self.session, rows, detail_rows)
        self.methods = MethodPanel(form(method))
        self.sliders = MaskSliders(self.methods)
        self.live = CheckBox(
            value=True, text="Live", tooltip="After a run, a change of a setting runs again by itself."
        )
        self.toggles = OverlayPanel()
        self.overlays = Overlays(viewer)
        self.marks = Marks(viewer)
        self.exports = ExportPanel(viewer, self.session, self.overlays, self.marks)
        self.corrections = CorrectionPanel(viewer, self.session, self.marks, self.exports)
        self.files = SettingsFiles(self.models, self.images, self.methods, self.exports)
        self.timeline = Timeline(self.session)
        self.status = Status(self.session)
        self.hardware = aside(plain_label("Looking for a GPU…"))
        self.run_button = button("Run", "Find the structures, and let the model learn from this image.", self.run)
        self.stop_button = button("Stop", "Pause the run. Run goes on from there.", self.session.stop)
        self.step_button = button("Step", "Do one more step of learning.", self.step)
        self.reset_button = button("Reset", "Forget all that the model has learned. Your marks stay.", self.reset)
        self.pin_button = button("Keep these choices", _PIN_HELP, self.pin)
        detail_rows.addRow(self.pin_button.native)
        detail_rows.addRow("Device", self.models.device.native)
        self._suggested_for: object = None
        self._visited: set[object] = set()
        """The images whose structure the sliders have been taken to."""
        self._lay_out(choices, details, method)
        self._connect()
        self._on_image()
        self.toggles.toggles[Overlay.MASK].value = True
        # After the dock is on show, since this imports torch.
        QTimer.singleShot(0, self._load_first_model)
        dock_opened(dock=self)

    def run(self) -> None:
        self.overlays.report_painting()
        self.marks.catch_up()
        if request := self._request():
            self.session.start(request)

    def run_again(self) -> None:
        """On the image and the part on show, with the settings in the panel."""
        if result := self.session.result:
            self.status.tell("")
            self.session.start(result.request.changed(method=self.methods.method.value, settings=self.methods.settings))

    def step(self) -> None:
        current, request = self.session.current, self._request()
        if current and current.run.is_finished and request == current.request:
            settings = current.run.settings
            counts = [stage.count_setting for stage in current.run.method.stages() if stage.count_setting]
            count = getattr(settings, counts[-1]) if counts else 0
            if not counts or count == settings.descriptions()[counts[-1]].high:
                self.status.tell("This method has no further iteration.")
                return
            self.methods.panel.set(**{counts[-1]: count + 1})
        if request:
            self.session.start(request.changed(settings=self.methods.settings), iterations=1)

    def reset(self) -> None:
        self.session.reset()
        self.status.tell("The model is back as it came.")

    def pin(self) -> None:
        if result := self.session.result:
            choices = result.request.choices
            self.methods.adopt(choices.method, choices.settings.changed(**result.run.chosen_settings))
            self.models.replace_changes(choices.model.card | result.run.chosen_card)

    def _lay_out(self, choices: QWidget, details: QWidget, method: QWidget) -> None:
        tools = row(self.live, self.step_button, self.reset_button, self.files.load, self.files.save)
        self.tabs = QTabWidget()
        self.tabs.addTab(scrolling(column(self.sliders, self.corrections, self.toggles, margin=4)), "Mask")
        self.tabs.addTab(column(method, tools, self.methods.page, stretch=2, margin=4), "Method")
        self.tabs.addTab(scrolling(column(details, self.hardware, margin=4)), "Input")
        self.tabs.addTab(scrolling(self.models.editor), "Model card")
        buttons = row(self.run_button, self.stop_button, stretch=0)
        content = column(choices, buttons, self.status, self.timeline, self.tabs, self.exports, stretch=4)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 2, 6, 4)
        layout.addWidget(content)

    def _connect(self) -> None:
        session = self.session
        session.changed.connect(self._refresh)
        session.shown.connect(self._on_shown)
        self.overlays.painted.connect(self.corrections.take_painting)
        self.marks.changed.connect(self._on_marks)
        self.corrections.taught.connect(self._on_taught)
        self.images.changed.connect(self._on_image)
        for chooser in (self.models, self.methods):
            chooser.changed.connect(self._on_choices)
        self.models.told.connect(self.status.tell)
        self.models.loaded.connect(self._on_model)
        self.models.editor.input_asked.connect(self._show_network_input)
        self.methods.tuned.connect(self._on_tuned)
        self.methods.display_changed.connect(lambda values: session.change_display(**values))
        self.toggles.toggled.connect(self.overlays.set_visible)
        self.overlays.switched.connect(self._on_switched)
        for panel in (self.exports, self.files, self.corrections):
            panel.told.connect(self.status.tell)
            panel.failed.connect(self.status.complain)
        self.files.loaded.connect(self._on_tuned)
        self.viewer.layers.events.removing.connect(self._on_layer_removing)
        self.viewer.layers.events.connect(self._on_layer_event)
        self.destroyed.connect(session.close)
        if application := QApplication.instance():
            application.aboutToQuit.connect(session.close)

    def _choices(self) -> Choices | None:
        image, methods = self.images.choice, self.methods
        if image is None:
            return None
        return Choices(self.models.choice, image, methods.method.value, methods.settings, self.marks.checksum)

    def _request(self, earlier: Request | None = None) -> Request | None:
        """The image is read again, because it may have been edited in place, unless an `earlier` request has it."""
        try:
            if (choices := self._choices()) is None:
                raise TTAError("Open an image first.")
            image = earlier.image if earlier and earlier.choices.image == choices.image else choices.image.read()
            request = Request(choices, self.images.bounds(), image, self.marks.array)
        except TTAError as error:
            self.status.complain(str(error))
            return None
        self.status.tell("")
        return request

    def _on_image(self) -> None:
        if (layer := self.images.layer.value) and layer.unique_id != self._suggested_for:
            self._suggested_for = layer.unique_id
            self.models.suggest(layer)
        self.overlays.report_painting()
        self.marks.follow(self.images.anchor, self.models.model.card.mask_values if self.models.model else (0, 1))
        self._on_choices()

    def _on_choices(self) -> None:
        self.toggles.offer_practice(self.methods.makes_practice_gaps)
        self.corrections.follow(choices := self._choices())
        self.session.choose(choices)

    def _on_marks(self) -> None:
        """Without Live, marks are obeyed, and learned from only on Run."""
        self._on_choices()
        self.session.obey(self.marks.array)
        if latest := self.session.latest_request:
            request = replace(latest.changed(marks_checksum=self.marks.checksum), marks=self.marks.array)
            self.session.start(request, math.inf if self.live.value else 0, live=True)

    def _on_taught(self, path: Path) -> None:
        self.models.choose_checkpoint(path)
        self.run()
        self.status.tell(f"The taught model is saved as {path.name}, and is now the chosen one.")

    def _on_tuned(self) -> None:
        session = self.session
        if not (self.live.value and session.latest_request):
            return
        is_slow = session.current and session.timer.seconds_in_all(session.current.run) > _LONGEST_LIVE_SECONDS
        if is_slow and self.images.part.value is Part.WHOLE:
            self.images.part.value = Part.VISIBLE
        if request := self._request(session.latest_request):
            session.start(request, live=True)

    def _load_first_model(self) -> None:
        def offer(devices: "DeviceList") -> None:
            self.models.offer_devices(devices.labels)
            self.hardware.setText(f"auto is {next(iter(devices.labels.values()))}. {devices.advice}")

        self.session.errand(self.session.adapters.devices, offer)
        self.models.load()
        if (window := self.window()) and window is not self and not window.findChild(UnsavedMarksGuard):
            UnsavedMarksGuard(self.viewer, window)

    def _on_model(self) -> None:
        if self.models.model:
            self.images.expect_channels(self.models.model.card.image_channels)
            self.corrections.expect(self.models.model)
            self.methods.suggest(self.models.model.card.classes)
        latest, chosen = self.session.latest_request, self.models.choice
        if latest and latest.choices.model.source == chosen.source and latest.choices.model != chosen:
            self._on_tuned()

    def _show_network_input(self) -> None:
        def add(array: Any) -> None:
            self.viewer.add_image(array, name="network input", rgb=False, metadata={"overlay": "network input"})

        if request := self._request():
            self.session.errand(partial(self.session.adapters.network_input, request), add)

    def _on_shown(self, result: Result | None) -> None:
        self.overlays.show(result)
        self.toggles.describe(result)
        if result and not result.is_empty and result.anchor.layer.unique_id not in self._visited:
            self._visited.add(result.anchor.layer.unique_id)
            go_to_structure(self.viewer, self.overlays.layers[Overlay.MASK], result.step.card.mask_values[0])

    def _on_switched(self, overlay: Overlay, visible: bool) -> None:
        if overlay in self.toggles.toggles:
            self.toggles.toggles[overlay].value = visible
        self.session.set_overlays(self.overlays.wanted)

    def _on_layer_removing(self, event: Any) -> None:
        was_running = self.session.is_running
        self.session.forget(self.viewer.layers[event.index])
        if was_running and not self.session.is_running:
            self.status.tell("Stopped, because the image was removed.")

    def _on_layer_event(self, event: Any) -> None:
        """The layer list passes on the events of its layers."""
        if event.type == "data" and not is_overlay(event.sources[0]):
            had_result = self.session.result is not None
            self.session.forget(event.sources[0])
            if had_result and self.session.result is None:
                self.status.tell("The image has changed: press Run.")
        elif event.type == "scale" and event.sources[0] is self.images.layer.value:
            self._on_choices()

    def _refresh(self) -> None:
        self.stop_button.enabled = self.session.can_stop
        self.pin_button.enabled = self.session.state is State.DONE
        self.step_button.enabled = not self.session.is_running
        if self.session.state is State.FAILED:
            self.overlays.mark_failed()

    def on_closed(self) -> None:
        self.session.close()
        self.overlays.close()
        self.marks.close()
        self.images.close()
        self.viewer.layers.events.removing.disconnect(self._on_layer_removing)
        self.viewer.layers.events.disconnect(self._on_layer_event)
        if self.models.model:  # Or else torch may not be loaded.
            from napari_tta.engine.devices.memory import release_memory

            QTimer.singleShot(_LAST_PASS_MS, release_memory)


def open_adapt_dock(viewer: napari.Viewer) -> AdaptDock | None:
    """Only if it is open already, since opening it loads a model."""
    return next((dock for dock in viewer.window.dock_widgets.values() if isinstance(dock, AdaptDock)), None)
