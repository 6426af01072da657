"""Small pieces that the panels share."""

from collections.abc import Callable, Iterable
from html import escape
from typing import Any

from magicgui.widgets import ComboBox, PushButton, Widget
from napari import Viewer
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QMessageBox,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_tta.errors import NeedsTrust
from napari_tta.gui.napari_internals import guard_layer_removal

VERDICT_COLOURS = {"good": "#3fcf7a", "check": "#ffb627", "failed": "#ff5c5c"}
ERROR_STYLE = f"border-left: 3px solid {VERDICT_COLOURS['failed']}; padding-left: 4px;"
_DOCK_WIDTH = 320
"""It leaves more than half of a laptop's screen to the image."""


class Dock(QWidget):
    """A dock's contents, which know their viewer and hear when they are closed."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        # napari hands plugins a proxy, through which no layer is identical to itself.
        self.viewer: Viewer = getattr(viewer, "__wrapped__", viewer)
        guard_layer_removal(self.viewer)
        self.setMinimumWidth(_DOCK_WIDTH)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)  # Or napari pads it below.

    def sizeHint(self) -> QSize:
        return QSize(_DOCK_WIDTH, super().sizeHint().height())

    def on_closed(self) -> None:
        """Let go of the viewer and end all work."""

    def event(self, event: QEvent | None) -> bool:
        # napari closes a dock by taking its widget's parent away.
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.on_closed()
        return super().event(event)


def plain_label(text: str = "") -> QLabel:
    """Wraps, and shows a file name such as "<b>.png" as it is."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    policy = label.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)  # A long path must not widen the dock.
    label.setSizePolicy(policy)
    return label


def rich_label() -> QLabel:
    """For legends."""
    label = plain_label()
    label.setTextFormat(Qt.TextFormat.RichText)
    return label


def aside(label: QLabel) -> QLabel:
    label.setStyleSheet("font-size: 8pt; font-style: italic;")
    return label


def question_box(parent: QWidget, question: str) -> QMessageBox:
    choices = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, "napari-tta", question, choices.Yes | choices.No, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(choices.No)
    return box


def agreed(parent: QWidget, question: str) -> bool:
    return question_box(parent, question).exec() == QMessageBox.StandardButton.Yes


def trusted(parent: QWidget, doubt: NeedsTrust) -> bool:
    return agreed(parent, f"{doubt.reason}. Do you trust where it came from?")


def legend(colours: Iterable[tuple[str, str]]) -> str:
    """Rich text for names, each after a square of its colour."""
    return " &nbsp;".join(f'<nobr><span style="color: {one}">■</span> {escape(name)}</nobr>' for name, one in colours)


def verdict_text(verdict: str, reason: str) -> str:
    badge = f"background: {VERDICT_COLOURS[verdict]}; color: black"
    return f'<b style="{badge}">&nbsp;{verdict.capitalize()}&nbsp;</b> {escape(reason)}'


def colour_bar(colours: Iterable[str]) -> str:
    return "".join(f'<span style="background: {colour}">&nbsp;&nbsp;&nbsp;</span>' for colour in colours)


def button(text: str, tooltip: str, action: Callable[[], Any]) -> PushButton:
    widget = PushButton(text=text, tooltip=tooltip)
    widget.native.clicked.connect(lambda: action())
    return widget


def combo(choices: Any, tooltip: str) -> ComboBox:
    widget = ComboBox(choices=choices, tooltip=tooltip)
    widget.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.native.setMinimumContentsLength(6)
    return widget


def row(*widgets: Widget | QWidget, stretch: int | None = None) -> QWidget:
    """Side by side; the one at `stretch` takes the spare room."""
    container = QWidget()
    layout = QHBoxLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget.native if isinstance(widget, Widget) else widget, int(stretch in (None, index)))
    return container


def form(container: QWidget) -> QFormLayout:
    layout = QFormLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setVerticalSpacing(3)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return layout


def column(*widgets: Widget | QWidget, stretch: int | None = None, margin: int = 0) -> QWidget:
    """One above the other; the one at `stretch` takes the spare room, or else it is left at the bottom."""
    container = QWidget()
    layout = QVBoxLayout(container)
    layout.setContentsMargins(*[margin] * 4)
    layout.setSpacing(5)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget.native if isinstance(widget, Widget) else widget, int(index == stretch))
    if stretch is None:
        layout.addStretch()
    return container


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area
