"""The layers that show a step, in the place of their image."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, QTimer, Signal

from napari_tta.gui.jobs.rendering import Overlay, RenderedStep, blank
from napari_tta.gui.jobs.result import Result
from napari_tta.gui.layers.anchor import Anchor
from napari_tta.gui.layers.layer_image import PLACEMENT, place
from napari_tta.gui.layers.source import SOURCE_KEY
from napari_tta.gui.layers.styles import LAYER_TYPES, LINE_COLOURS, mask_colours, style
from napari_tta.gui.napari_internals import remove_layers

_LINES_ACROSS_IMAGE = 350
_OF_CLASSES = (Overlay.MASK, Overlay.PINNED, Overlay.PSEUDO_LABEL)


def is_overlay(layer: Layer) -> bool:
    return "overlay" in layer.metadata


class Overlays(QObject):
    """The result's layers. Each is made when its overlay is first switched on, and from then on follows every step."""

    switched = Signal(object, bool)
    """An overlay was switched on or off, by a toggle or by its layer's eye."""
    painted = Signal(object, object, object)
    """The user has painted on the mask: with its anchor, the indices of the changed pixels, and their values."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self.layers: dict[Overlay, Any] = {}
        self._unpainted = np.empty(0)
        self.anchor: Anchor | None = None
        self.visible: set[Overlay] = set()
        self._remark = ""
        # napari may be in the middle of removing layers, and tells of a stroke before it has written it.
        self._after_event = QTimer(self)
        self._after_event.setSingleShot(True)
        self._after_event.timeout.connect(self._catch_up)
        viewer.layers.events.removed.connect(self._on_removed)

    @property
    def wanted(self) -> frozenset[Overlay]:
        """Hidden layers are kept up to date too, but for the heat map, which is costly and so is blanked."""
        return frozenset(self.visible | self.layers.keys() - {Overlay.HEAT_MAP})

    def set_visible(self, overlay: Overlay, visible: bool) -> None:
        if visible != (overlay in self.visible):
            (self.visible.add if visible else self.visible.discard)(overlay)
            if layer := self.layers.get(overlay):
                with layer.events.visible.blocker(self._on_eye):
                    layer.visible = visible
            self.switched.emit(overlay, visible)

    def _attach(self, anchor: Anchor | None) -> None:
        for key in PLACEMENT:
            if self.anchor:
                getattr(self.anchor.layer.events, key).disconnect(self._place_all)
            if anchor:
                getattr(anchor.layer.events, key).connect(self._place_all)
        self.anchor, self._remark = anchor, ""

    def show(self, frame: Result | None) -> None:
        """Without a result, the layers go."""
        self.report_painting()
        self._unpainted = np.empty(0)  # Adding a layer sets off events, while the mask is not yet the new one.
        is_new_image = frame and not (self.anchor and self.anchor.layer is frame.anchor.layer)
        self._attach(frame.anchor if frame else None)
        if frame is None:
            self._after_event.start()
            return
        anchor = frame.anchor
        if is_new_image:
            self._raise(anchor.layer)
        selected = set(self._viewer.layers.selection)
        self.discard(*self.layers.keys() - frame.arrays.keys() - {Overlay.HEAT_MAP})
        unscored = {Overlay.HEAT_MAP: blank(Overlay.HEAT_MAP, frame.step)} if Overlay.HEAT_MAP in self.layers else {}
        for overlay, array in (unscored | frame.arrays | {Overlay.MASK: frame.mask}).items():
            if overlay is Overlay.BREAKS:
                self._show_lines(*anchor.lines_on_every_channel(array, frame.line_kinds), frame)
            elif overlay in _OF_CLASSES:
                self._show_classes(overlay, anchor.on_every_channel(array.copy()), frame)
            else:
                self._put(overlay, anchor.on_every_channel(array))
        self._unpainted = frame.mask
        self._name_all()
        if selected != set(self._viewer.layers.selection):
            marks = [layer for layer in selected if layer.metadata.get("on top") and layer in self._viewer.layers]
            self._viewer.layers.selection.active = [*marks, self.layers[Overlay.MASK]][0]

    def report_painting(self) -> None:
        """By the mask layer's contents, which also shows changes made from the console or by another plugin."""
        if (layer := self.layers.get(Overlay.MASK)) and self.anchor:
            mask = self.anchor.on_one_channel(layer.data)
            if mask.shape == self._unpainted.shape and not np.array_equal(mask, self._unpainted):
                indices, self._unpainted = np.nonzero(mask != self._unpainted), mask.copy()
                self.painted.emit(self.anchor, indices, mask[indices])

    def discard(self, *overlays: Overlay) -> None:
        remove_layers(self._viewer.layers, [self.layers.pop(overlay) for overlay in overlays if overlay in self.layers])

    def mark_failed(self) -> None:
        """So that nobody takes what is shown for the result of the run that failed."""
        self._remark = " (from before the failure)"
        self._name_all()

    def close(self) -> None:
        self.report_painting()
        self._attach(None)
        self._after_event.stop()
        self.layers = {}
        self._viewer.layers.events.removed.disconnect(self._on_removed)

    def _catch_up(self) -> None:
        if self.anchor is None:
            self.discard(*self.layers)
        self.report_painting()

    def _on_edited(self) -> None:
        self._after_event.start()

    def _raise(self, image: Layer) -> None:
        """Above any other image, which the overlays would seem to belong to."""
        layers = self._viewer.layers
        top = max(index for index, one in enumerate(layers) if isinstance(one, Image) and not is_overlay(one))
        # Channels that are blended additively show through each other.
        if layers.index(image) < top and layers[top].blending != "additive":
            layers.move(layers.index(image), top + 1)

    def _show_classes(self, overlay: Overlay, data: np.ndarray, frame: RenderedStep) -> None:
        layer, card = self._put(overlay, data), frame.step.card
        values, names = card.mask_values, card.class_names
        if layer.metadata.get("classes") != (values, names):
            layer.colormap, layer.metadata["classes"] = mask_colours(values, overlay), (values, names)
            layer.features = {"index": values, "class": names} if names else {}

    def _show_lines(self, lines: np.ndarray, kinds: list[str], frame: RenderedStep) -> None:
        if not len(lines) and Overlay.BREAKS not in self.layers:
            return
        layer = self._put(Overlay.BREAKS, lines)
        if not layer.visible:
            layer.set_view_slice()  # napari would colour a hidden layer's new lines by the indices of its old ones.
        layer.edge_width = max(frame.step.image.grid.sample_shape) / _LINES_ACROSS_IMAGE
        if kinds:
            layer.features = {"kind": kinds}
            layer.edge_color = [LINE_COLOURS[kind] for kind in kinds]

    def _put(self, overlay: Overlay, data: np.ndarray) -> Any:
        assert self.anchor
        ndim = len(self.anchor.shape)
        extra = {"rgb": data.ndim > ndim} if LAYER_TYPES[overlay] is Image else {}
        layer = self.layers.get(overlay)
        if layer and (layer.ndim != ndim or layer.data.ndim != data.ndim):
            self.discard(overlay)
        if overlay not in self.layers:
            options = style(overlay) | extra | self.anchor.placement() | {"visible": overlay in self.visible}
            layer = self.layers[overlay] = LAYER_TYPES[overlay](
                data, name=self._name(overlay), metadata={"overlay": str(overlay)}, **options
            )
            layer.events.visible.connect(self._on_eye)
            if overlay is Overlay.MASK:
                layer.events.paint.connect(self._on_edited)
            if overlay in (Overlay.HEAT_MAP, Overlay.PROBABILITY):
                layer.colorbar.visible = True
            self._viewer.layers.append(layer)
        else:
            layer = self.layers[overlay]
            layer.data = data
            self._place(layer)
        if overlay is not Overlay.MASK:
            layer.editable = False  # Each time, since new data makes a layer editable again.
        layer.metadata[SOURCE_KEY] = self.anchor.source
        self._stack(self.anchor.layer)
        return layer

    def _stack(self, source: Layer) -> None:
        """Above their image, and in their own order, if they are not so already."""
        layers = self._viewer.layers
        ours = [self.layers[overlay] for overlay in Overlay if overlay in self.layers]
        places = [layers.index(layer) for layer in [source, *ours] if layer in layers]
        if places != sorted(places):
            for layer in ours + [one for one in layers if one.metadata.get("on top")]:
                layers.move(layers.index(layer), len(layers))

    def _place(self, layer: Layer) -> None:
        if self.anchor and layer.ndim == self.anchor.layer.ndim:
            place(layer, self.anchor.placement())

    def _place_all(self) -> None:
        for layer in self.layers.values():
            self._place(layer)

    def _name(self, overlay: Overlay) -> str:
        # The overlay comes first, because the layer list cuts long names short.
        return f"{overlay}{self._remark}: {self.anchor.layer.name}" if self.anchor else overlay

    def _name_all(self) -> None:
        for overlay, layer in self.layers.items():
            if layer.metadata.get("given name") != (name := self._name(overlay)):
                layer.name = layer.metadata["given name"] = name

    def _on_eye(self, event: Any) -> None:
        for overlay, layer in list(self.layers.items()):
            if layer is event.source:
                self.set_visible(overlay, layer.visible)

    def _on_removed(self, event: Any) -> None:
        for overlay, layer in list(self.layers.items()):
            if layer is event.value:
                del self.layers[overlay]
