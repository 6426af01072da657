"""The layers that show a step, in the place of their image."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_tta.gui.edits import Edits
from napari_tta.gui.frames import Frame, Overlay
from napari_tta.gui.layer_image import PLACEMENT, placement_of
from napari_tta.gui.origin import ORIGIN_KEY, Origin
from napari_tta.gui.styles import LAYER_TYPES, LINE_COLOURS, mask_colours, style

_LINES_ACROSS_IMAGE = 350


def is_overlay(layer: Layer) -> bool:
    return "overlay" in layer.metadata


class Overlays:
    """A layer is made when its overlay is first switched on, and from then on follows every step."""

    def __init__(self, viewer: ViewerModel, on_toggle: Callable[[Overlay, bool], None]) -> None:
        self._viewer, self._on_toggle = viewer, on_toggle
        self.layers: dict[Overlay, Any] = {}
        self.edits = Edits(viewer.layers)
        self._visible: set[Overlay] = set()
        self._source: Layer | None = None
        self._origin: Origin | None = None
        self._channel_axis: int | None = None
        self._remark = ""
        self._level = 0
        self._corner: Sequence[int] = ()
        viewer.layers.events.removed.connect(self._on_removed)

    @property
    def wanted(self) -> frozenset[Overlay]:
        """Hidden layers are kept up to date too, but for the heat map, which is costly and so is blanked."""
        return frozenset(self._visible | self.layers.keys() - {Overlay.HEAT_MAP})

    def set_visible(self, overlay: Overlay, visible: bool) -> None:
        (self._visible.add if visible else self._visible.discard)(overlay)
        layer = self.edits.shown if overlay is Overlay.MASK and self.edits.shown else self.layers.get(overlay)
        if layer:
            layer.visible = visible

    def attach(
        self, source: Layer | None, origin: Origin | None = None, level: int = 0, corner: Sequence[int] = ()
    ) -> None:
        """Say which image the next frames belong to: a level of a layer, from a corner on."""
        for key in PLACEMENT:
            if self._source is not None:
                getattr(self._source.events, key).disconnect(self._place_all)
            if source is not None:
                getattr(source.events, key).connect(self._place_all)
        self._source, self._origin, self._remark = source, origin, ""
        self._level, self._corner = level, corner
        has_channel_slider = source is not None and origin is not None and "C" in origin.axes[: source.ndim]
        self._channel_axis = origin.axes.index("C") if origin and has_channel_slider else None

    def show(self, frame: Frame) -> None:
        if self._source is None:
            return
        selected = set(self._viewer.layers.selection)
        self._set_edits_aside()
        for overlay, array in frame.arrays.items():
            if overlay is Overlay.BREAKS:
                self._show_lines(array, frame)
            elif overlay is Overlay.MASK:
                self._show_mask(frame)
            else:
                self._put(overlay, self._on_every_channel(array))
        if Overlay.HEAT_MAP in self.layers.keys() - frame.arrays.keys():
            self._put(Overlay.HEAT_MAP, np.broadcast_to(np.float32("nan"), self.layers[Overlay.MASK].data.shape))
        self._name_all()
        if selected != set(self._viewer.layers.selection):
            self._viewer.layers.selection.active = self.edits.shown or self.layers[Overlay.MASK]

    def mark_failed(self) -> None:
        """So that nobody takes what is shown for the result of the run that failed."""
        self._remark = " (from before the failure)"
        self._name_all()

    def clear(self) -> None:
        """Remove every layer that the user has not painted on."""
        self._set_edits_aside()
        for overlay in list(self.layers):
            self._discard(overlay)
        self.edits.forget_steps()
        self.attach(None)

    def close(self) -> None:
        self.attach(None)
        self._viewer.layers.events.removed.disconnect(self._on_removed)

    def _set_edits_aside(self) -> None:
        mask = self.layers.get(Overlay.MASK)
        if mask and self.edits.keep_if_painted(mask):
            del self.layers[Overlay.MASK]

    def _show_mask(self, frame: Frame) -> None:
        mask, values = frame.arrays[Overlay.MASK], frame.step.workspace.network.card.mask_values
        layer = self._put(Overlay.MASK, self._on_every_channel(mask.copy()))
        if layer.metadata.get("classes") != values:
            layer.colormap, layer.metadata["classes"] = mask_colours(values), values
        self.edits.now_showing(frame.step, self._on_every_channel(mask))
        with layer.events.visible.blocker(self._on_eye):
            layer.visible = Overlay.MASK in self._visible and not self.edits.shown
        if self.edits.shown:
            self.edits.shown.visible = Overlay.MASK in self._visible

    def _show_lines(self, lines: np.ndarray, frame: Frame) -> None:
        if not len(lines) and Overlay.BREAKS not in self.layers:
            return
        kinds = frame.line_kinds
        if self._channel_axis is not None and self._source:
            channels = self._source.data.shape[self._channel_axis]
            copies = [np.insert(lines, self._channel_axis, [channel, 0], axis=2) for channel in range(channels)]
            lines, kinds = np.concatenate(copies), kinds * channels
        layer = self._put(Overlay.BREAKS, lines)
        layer.edge_width = max(frame.step.workspace.grid.sample_shape) / _LINES_ACROSS_IMAGE
        if kinds:
            layer.features = {"kind": kinds}
            layer.edge_color = [LINE_COLOURS[kind] for kind in kinds]

    def _on_every_channel(self, array: np.ndarray) -> np.ndarray:
        """One array seen at each position of the channel slider, so that painting on one channel paints all."""
        if self._channel_axis is None or self._source is None:
            return array
        shape, strides = list(array.shape), list(array.strides)
        shape.insert(self._channel_axis, self._source.data.shape[self._channel_axis])
        strides.insert(self._channel_axis, 0)
        return np.lib.stride_tricks.as_strided(array, shape, strides)

    def _put(self, overlay: Overlay, data: np.ndarray) -> Any:
        assert self._source is not None and self._origin is not None
        ndim = self._source.ndim
        extra = {"rgb": data.ndim > ndim} if overlay is Overlay.HARD_IMAGE else {}
        layer = self.layers.get(overlay)
        if layer and (layer.ndim != ndim or layer.data.ndim != data.ndim):
            self._discard(overlay)
        if overlay not in self.layers:
            options = (
                style(overlay)
                | extra
                | placement_of(self._source, self._level, self._corner)
                | {"visible": overlay in self._visible}
            )
            layer = self.layers[overlay] = LAYER_TYPES[overlay](
                data, name=self._name(overlay), metadata={"overlay": str(overlay)}, **options
            )
            layer.editable = overlay is Overlay.MASK
            layer.events.visible.connect(self._on_eye)
            self._viewer.layers.append(layer)
        else:
            layer = self.layers[overlay]
            layer.data = data
            self._place(layer)
        layer.metadata[ORIGIN_KEY] = replace(
            self._origin, axes=self._origin.axes[:ndim], order=self._origin.order[:ndim]
        )
        self._stack()
        return layer

    def _stack(self) -> None:
        """Above their image, and in their own order, if they are not so already."""
        layers = self._viewer.layers
        ours = [self.layers[overlay] for overlay in Overlay if overlay in self.layers]
        places = [layers.index(layer) for layer in [self._source, *ours] if layer in layers]
        if places != sorted(places):
            for layer in ours:
                layers.move(layers.index(layer), len(layers))

    def _place(self, layer: Layer) -> None:
        if self._source is not None and layer.ndim == self._source.ndim:
            present = placement_of(layer)
            for key, value in placement_of(self._source, self._level, self._corner).items():
                if not np.array_equal(present[key], value):
                    setattr(layer, key, value)

    def _place_all(self) -> None:
        for layer in self.layers.values():
            self._place(layer)

    def _name(self, overlay: Overlay) -> str:
        # The overlay comes first, because the layer list cuts long names short.
        return f"{overlay}{self._remark}: {self._source.name}" if self._source else overlay

    def _name_all(self) -> None:
        for overlay, layer in self.layers.items():
            if layer.metadata.get("given name") != (name := self._name(overlay)):
                layer.name = layer.metadata["given name"] = name

    def _discard(self, overlay: Overlay) -> None:
        self._viewer.layers.remove(self.layers.pop(overlay))

    def _on_eye(self, event: Any) -> None:
        for overlay, layer in self.layers.items():
            if layer is event.source:
                self._on_toggle(overlay, layer.visible)

    def _on_removed(self, event: Any) -> None:
        for overlay, layer in list(self.layers.items()):
            if layer is event.value:
                del self.layers[overlay]
