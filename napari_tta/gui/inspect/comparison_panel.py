"""What the step on show is held against: reference labels, a pinned mask, and its own pseudo-label."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari import Viewer
from napari.layers import Labels
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QLabel, QWidget

from napari_tta.engine.inspection import Reference
from napari_tta.gui.jobs.rendering import Comparisons, Overlay
from napari_tta.gui.jobs.session import Session
from napari_tta.gui.layers.overlays import Overlays, is_overlay
from napari_tta.gui.layers.styles import CHANGE_COLOURS, ERROR_COLOURS
from napari_tta.gui.widgets.basics import aside, button, combo, form, legend, plain_label, row
from napari_tta.methods.catalogue import METHODS
from napari_tta.methods.settings import TeacherStudentSettings, as_text

_HELP = {
    Overlay.ERRORS: "Where the mask differs from the reference.",
    Overlay.DIFFERENCE: "What the mask has gained and lost against the pinned one.",
    Overlay.PSEUDO_LABEL: "The mask that the model learned from in this step. It is the model's own best guess.",
}
_REFERENCE_HELP = "A Labels layer of the image's shape. Right-click a layer that opened as an image to convert it."
_MOST_SETTINGS_NAMED = 3


@dataclass(frozen=True, eq=False)
class Pin:
    """A mask that is kept for comparison, without its run, which it would keep alive."""

    mask: np.ndarray
    place: tuple
    title: str
    settings: dict[str, Any]


class ComparisonPanel(QWidget):
    """The choice of a reference, the pin, and the check boxes of their overlays."""

    def __init__(self, viewer: Viewer, session: Session, overlays: Overlays) -> None:
        super().__init__()
        self._viewer, self._session, self._overlays = viewer, session, overlays
        self._pin: Pin | None = None
        self._watched: Labels | None = None
        self._reference: tuple[tuple, Reference | None] | None = None
        """With the place that it was cut for. It stays the same object while it holds, and so do its scores."""
        self.reference = combo(self._choices, _REFERENCE_HELP)
        self.toggles = {overlay: CheckBox(text=overlay.capitalize(), tooltip=text) for overlay, text in _HELP.items()}
        self.pin = button("Pin", "Keep the mask on show, to compare later runs with it.", self._toggle_pin)
        self.flip_button = button(
            "Flip", "Show the pinned mask in place of the present one, or back. The key is T.", self.flip
        )
        self.note, self._taught = aside(plain_label()), aside(plain_label())
        self._legends = {Overlay.ERRORS: QLabel(), Overlay.DIFFERENCE: QLabel()}
        rows = self._rows = form(self)
        rows.addRow("Reference", row(self.reference, self.pin, self.flip_button, stretch=0))
        for overlay, label in (self._legends | {Overlay.PSEUDO_LABEL: self._taught}).items():
            rows.addRow(self.toggles[overlay].native, label)
            self.toggles[overlay].native.toggled.connect(partial(overlays.set_visible, overlay))
        rows.addRow(self.note)
        self._after_edit = QTimer(self)
        self._after_edit.setSingleShot(True)
        self.reference.changed.connect(self._on_reference)
        for signal, slot in self._connections():
            signal.connect(slot)
        self._refresh()

    def flip(self) -> None:
        if self._session.comparisons.pinned is not None:
            self._show_pinned(Overlay.PINNED not in self._overlays.visible)

    def release(self) -> None:
        for signal, slot in self._connections():
            signal.disconnect(slot)
        self._watch(None)
        self._pin = self._reference = None
        self._show_pinned(False)
        for overlay in (*self.toggles, Overlay.PINNED):
            self._overlays.set_visible(overlay, False)
        self._overlays.discard(*self.toggles, Overlay.PINNED)
        self._session.set_overlays(self._overlays.wanted)
        self._session.compare(Comparisons())

    def _connections(self) -> list[tuple[Any, Any]]:
        events = self._viewer.layers.events
        return [
            *((event, self._on_layers) for event in (events.inserted, events.removed, events.renamed)),
            (self._after_edit.timeout, self._on_reference),
            (self._session.opened, self._compare),
            (self._session.changed, self._refresh),
            (self._overlays.switched, self._refresh),
        ]

    def _choices(self, _: object = None) -> list[tuple[str, Labels | None]]:
        labels = [one for one in self._viewer.layers if isinstance(one, Labels)]
        return [("no reference", None)] + [(one.name, one) for one in labels if not is_overlay(one)]

    def _on_layers(self) -> None:
        with self.reference.changed.blocked():
            self.reference.reset_choices()
        if self.reference.value is not self._watched:
            self._on_reference()

    def _watch(self, layer: Labels | None) -> None:
        for name in ("data", "paint"):
            if self._watched:
                getattr(self._watched.events, name).disconnect(self._on_edited)
            if layer:
                getattr(layer.events, name).connect(self._on_edited)
        self._watched = layer

    def _on_edited(self) -> None:
        # napari tells of a stroke before it has written it.
        self._after_edit.start()

    def _on_reference(self) -> None:
        self._watch(self.reference.value)
        self._reference = None
        self._compare()

    def _compare(self) -> None:
        if current := self._session.current:
            anchor = current.anchor
            if self._reference is None or self._reference[0] != anchor.identity:
                labels = anchor.part_of(self._watched) if self._watched else None
                self._reference = anchor.identity, None if labels is None else Reference(labels)
            pinned = self._pin.mask if self._pin and self._pin.place == anchor.identity else None
            self._session.compare(Comparisons(self._reference[1], pinned))
            if pinned is None:
                self._show_pinned(False)
        self._refresh()

    def _toggle_pin(self) -> None:
        if self._pin:
            self._pin = None
            self._show_pinned(False)
        elif result := self._session.result:
            title = f"{METHODS[result.request.choices.method].title}, step {result.step.index}"
            self._pin = Pin(result.mask, result.anchor.identity, title, result.step.settings.model_dump())
        self._compare()

    def _show_pinned(self, pinned: bool) -> None:
        if pinned != (Overlay.PINNED in self._overlays.visible):
            self._overlays.set_visible(Overlay.PINNED, pinned)
            self._overlays.set_visible(Overlay.MASK, not pinned)

    def _refresh(self, *_: object) -> None:
        frame, against, visible = self._session.result, self._session.comparisons, self._overlays.visible
        for overlay, toggle in self.toggles.items():
            toggle.value = overlay in visible
        self.pin.text, self.pin.enabled = "Unpin" if self._pin else "Pin", bool(self._pin or frame)
        self.flip_button.enabled = against.pinned is not None
        kinds = 3 if frame and frame.step.card.classes > 2 else 2
        for overlay, colours, has_other, lack in (
            (Overlay.ERRORS, ERROR_COLOURS, against.reference is not None, "needs a reference"),
            (Overlay.DIFFERENCE, CHANGE_COLOURS, against.pinned is not None, "needs a pinned mask"),
        ):
            text = legend(list(colours.items())[:kinds]) if has_other else f"<small><i>{lack}</i></small>"
            self._legends[overlay].setText(text)
        teaches = isinstance(frame and frame.step.settings, TeacherStudentSettings)
        self._rows.setRowVisible(self._taught, teaches)
        self._taught.setText("none in this step" if frame and Overlay.PSEUDO_LABEL in frame.lacking else "")
        self.note.setText(" ".join(filter(None, (self._about_reference(), self._about_pin()))))
        self.note.setVisible(bool(self.note.text()))

    def _about_reference(self) -> str:
        if self._watched and self._session.current and self._session.comparisons.reference is None:
            return f"“{self._watched.name}” does not have the image's shape, so it is not used."
        return ""

    def _about_pin(self) -> str:
        pin, result = self._pin, self._session.result
        if pin is None:
            return ""
        if result is None or result.anchor.identity != pin.place:
            return "The pinned mask belongs to another image or part."
        present = result.run.settings.model_dump()
        others = [f"{name} {as_text(was)}" for name, was in pin.settings.items() if present.get(name, was) != was]
        named = others[:_MOST_SETTINGS_NAMED] + ["…"] * (len(others) > _MOST_SETTINGS_NAMED)
        state = "Showing the pinned mask" if Overlay.PINNED in self._overlays.visible else "Pinned"
        return f"{state}: {', '.join([pin.title, *named])}"
