"""The choice of image: its layer or layers, its axes, its level and the part of it to work on."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from magicgui.widgets import ComboBox, LineEdit
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFormLayout

from napari_tta.errors import TTAError
from napari_tta.gui.jobs.request import Bounds, ImageChoice
from napari_tta.gui.layers.anchor import Anchor
from napari_tta.gui.layers.appearance import looks_like_labels
from napari_tta.gui.layers.layer_image import LayerImage
from napari_tta.gui.layers.overlays import is_overlay
from napari_tta.gui.layers.regions import Part, bounds_of
from napari_tta.gui.layers.source import LayerSource
from napari_tta.gui.samples import TITLES
from napari_tta.gui.widgets.basics import button, combo, row
from napari_tta.io.scan import Channel, Scan

_MOST_LAYERS = 8
_AXES_HELP = (
    "A letter for each axis of the layer: T for time, Z for depth, Y and X for the plane, C for channels. "
    "Leave it empty to take the guess, which is shown in grey."
)


class ImagePanel(QObject):
    """The rows that choose an image. A newly opened image is chosen, unless it is a picture of labels."""

    changed = Signal()

    def __init__(self, viewer: ViewerModel, rows: QFormLayout, details: QFormLayout) -> None:
        super().__init__()
        self._viewer, self._rows, self._channels = viewer, rows, 1
        self._named: Scan | None = None
        """The chosen layer with its axes, if those can be named."""
        self.layer = combo(self._choices, "The image to segment.")
        self.channel = combo(self._channel_choices, "The channel that shows the structure.")
        self.axes = LineEdit(tooltip=_AXES_HELP)
        self.part = combo(
            [(part.value, part) for part in Part],
            "A part is quicker to tune on. Choose the whole image before you export.",
        )
        self.level = combo(self._levels, "This image is stored at several sizes: choose the one to segment.")
        self.more_layers: list[ComboBox] = [
            combo(lambda _: [("none", None), *self._choices()], f"The layer that holds channel {channel}.")
            for channel in range(2, _MOST_LAYERS + 1)
        ]
        self._more_row = row(*self.more_layers)
        self.samples = {
            key: button(title, "Open a sample image.", partial(viewer.open_sample, "napari-tta", key))
            for key, title in TITLES.items()
        }
        self._sample_row = row(*self.samples.values())
        rows.addRow("Image", row(self.layer, self.channel))
        rows.addRow("Or try", self._sample_row)
        rows.addRow("Channel 2…", self._more_row)
        rows.addRow("Level", self.level.native)
        details.addRow("Work on", self.part.native)
        details.addRow("Axes", self.axes.native)
        self.layer.changed.connect(self._on_layer)
        self.axes.changed.connect(self._refresh)
        for control in (self.channel, self.level, *self.more_layers):
            control.changed.connect(lambda: self.changed.emit())
        for event in self._layer_events():
            event.connect(self._on_layers)
        self._on_layer()

    def expect_channels(self, channels: int) -> None:
        self._channels = channels
        self._refresh()

    @property
    def choice(self) -> ImageChoice | None:
        if (layer := self.layer.value) is None:
            return None
        others = tuple(box.value for box in self._offered_boxes() if box.value is not None)
        level, axes = self.level.value or 0, self.axes.value.strip() or None
        return ImageChoice(layer, others, level, axes, self.channel.value, tuple(layer.scale))

    @property
    def anchor(self) -> Anchor | None:
        if self._named is None:
            return None
        layer = self.layer.value
        return Anchor.of_image(layer, LayerImage.from_layer(layer, self.level.value or 0), self._named.axes)

    def bounds(self) -> Bounds | None:
        return bounds_of(self.part.value, self._viewer, self.layer.value, self.level.value or 0)

    @property
    def file_axes(self) -> str | None:
        """The axes that the user has typed, in the order of the image's file, which a reader may have changed."""
        return self._reordered(self.axes.value.strip(), LayerSource.in_file_order) or None

    @file_axes.setter
    def file_axes(self, axes: str | None) -> None:
        self.axes.value = self._reordered(axes or "", LayerSource.in_layer_order)

    def choose_channel(self, channel: Channel | None) -> None:
        """By index or name. It stays unchosen in an image that lacks it."""
        names = [name.casefold() for name in self._named.channel_labels] if self._named else []
        wanted = (at for at, name in enumerate(names) if str(channel).casefold() in (str(at), name))
        self.channel.value = next(wanted, None) if len(names) > 1 else None

    def _reordered(self, axes: str, reorder: Callable[[LayerSource, str], str]) -> str:
        source = LayerImage.from_layer(self.layer.value).source if self.layer.value is not None else None
        return reorder(source, axes) if source and len(axes) == len(source.order) else axes

    def close(self) -> None:
        for event in self._layer_events():
            event.disconnect(self._on_layers)

    def _layer_events(self) -> list[Any]:
        events = self._viewer.layers.events
        return [events.inserted, events.removed, events.renamed]

    def _choices(self, _: object = None) -> list[tuple[str, Image]]:
        return [(one.name, one) for one in self._viewer.layers if isinstance(one, Image) and not is_overlay(one)]

    def _levels(self, _: object = None) -> list[tuple[str, int]]:
        shapes = self.layer.value.level_shapes if self.layer.value is not None else []
        return [(f"{level}: {' × '.join(map(str, shape))}", level) for level, shape in enumerate(shapes)]

    def _on_layers(self, event: Any) -> None:
        for box in (self.layer, *self.more_layers):
            box.reset_choices()
        is_new = event.type == "inserted" and any(event.value is layer for _, layer in self._choices())
        if is_new and not looks_like_labels(event.value):
            self.layer.value = event.value
        self._refresh()

    def _on_layer(self) -> None:
        self.axes.value = ""
        self.level.reset_choices()
        self._refresh()

    def _channel_choices(self, _: object = None) -> list[tuple[str, int | None]]:
        names = self._named.channel_labels if self._named else ()
        return [("all channels", None)] + [(f"{at} {name}".strip(), at) for at, name in enumerate(names) if names[1:]]

    def _offered_boxes(self) -> list[ComboBox]:
        """Further layers are offered where the model needs channels that this one lacks."""
        needs_more = (
            self.layer.value is not None and not (self._named and "C" in self._named.axes) and len(self._choices()) > 1
        )
        return self.more_layers[: self._channels - 1] if needs_more else []

    def _refresh(self) -> None:
        self._named, layer = None, self.layer.value
        with suppress(TTAError):  # Run will say why.
            self._named = layer and LayerImage.from_layer(layer).named(self.axes.value.strip(), self._channels)
        self.axes.native.setPlaceholderText(self._named.axes if self._named else "")
        with self.channel.changed.blocked():
            self.channel.reset_choices()
        self.channel.native.setVisible(len(self.channel.choices) > 1)
        offered = self._offered_boxes()
        for box in self.more_layers:
            box.native.setHidden(box not in offered)
        self._rows.setRowVisible(self._sample_row, layer is None)
        self._rows.setRowVisible(self._more_row, bool(offered))
        self._rows.setRowVisible(self.level.native, len(self._levels()) > 1)
        self.changed.emit()
