"""The layers of the user's marks. Each belongs to one image, and outlives every run, setting, model and dock."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from napari import Viewer
from napari.layers import Labels, Layer
from qtpy.QtCore import QObject, QTimer, Signal

from napari_tta.errors import TTAError
from napari_tta.gui.layers.anchor import Anchor
from napari_tta.gui.layers.layer_image import LayerImage, place
from napari_tta.gui.layers.source import SOURCE_KEY
from napari_tta.gui.layers.styles import marks_colours
from napari_tta.gui.napari_internals import remove_layers
from napari_tta.gui.reader import read_layers
from napari_tta.io.files import mask_suffix
from napari_tta.io.limits import check_size
from napari_tta.io.marks import marks_path

MARKS = "marks"
_OWNER, _SAVED = "marks of", "saved marks"
_BRUSHES_ACROSS_IMAGE = 200


def is_marks(layer: Layer) -> bool:
    return layer.metadata.get("overlay") == MARKS


def is_unsaved(layer: Layer) -> bool:
    """Whether it holds strokes that no file has: marks, or the corrections of a study's mask."""
    has_work = layer.data.any() if is_marks(layer) else _SAVED in layer.metadata
    return has_work and not np.array_equal(layer.data, layer.metadata.get(_SAVED, 0))


def note_saved(layer: Layer, data: np.ndarray) -> None:
    layer.metadata[_SAVED] = data


def marks_layer(layers: Any, anchor: Anchor) -> Labels | None:
    """That of the anchor's image."""
    owner = _owner(anchor)
    return next((layer for layer in layers if is_marks(layer) and layer.metadata.get(_OWNER) == owner), None)


def _owner(anchor: Anchor) -> tuple:
    """Equal for anchors whose marks are the same."""
    return LayerImage.from_layer(anchor.layer).key, anchor.source.axes, anchor.shape


class Marks(QObject):
    """The marks of the chosen image. Those of other images are hidden."""

    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self.anchor: Anchor | None = None
        """The whole of the chosen image."""
        self.array: np.ndarray | None = None
        """A copy of the marks on the mask's grid, which is never changed; None without any."""
        self.checksum = 0
        self._mask_values: tuple[int, ...] = (0, 1)
        self._searched: set[Path] = set()
        # napari tells of a stroke before it has written it, and of an undo only as `set_data`.
        self._after_event = QTimer(self)
        self._after_event.setSingleShot(True)
        self._after_event.timeout.connect(self.catch_up)
        viewer.layers.events.connect(self._on_layer_event)

    @property
    def layer(self) -> Labels | None:
        return marks_layer(self._viewer.layers, self.anchor) if self.anchor else None

    def follow(self, anchor: Anchor | None, mask_values: tuple[int, ...]) -> None:
        before = self.layer
        self.anchor, self._mask_values = anchor, mask_values
        if (layer := self.layer) and layer.metadata.get("classes") != mask_values:
            layer.colormap, layer.metadata["classes"] = marks_colours(len(mask_values)), mask_values
        if layer is not before:
            for one in filter(None, (before, layer)):
                one.visible = one is layer
            self._read(layer)
        self._after_event.start()

    def made(self) -> Labels:
        """The layer, which is added if the image has none."""
        if self.anchor is None:
            raise TTAError("Open an image first.")
        return self.layer or self._add(self.anchor, None)

    def add(self, anchor: Anchor, indices: tuple[np.ndarray, ...], marks: Any) -> None:
        """Mark pixels of a run's grid, as one step that can be undone."""
        layer = marks_layer(self._viewer.layers, anchor) or self._add(anchor.whole(), None)
        layer.data_setitem(anchor.in_image(indices), marks)
        layer.refresh()

    def catch_up(self) -> None:
        if (anchor := self.anchor) and self.layer is None:
            self._adopt(anchor)
        if (layer := self.layer) and anchor:
            place(layer, anchor.placement())
        if self._read(layer):
            self.changed.emit()

    def close(self) -> None:
        self._after_event.stop()
        self._viewer.layers.events.disconnect(self._on_layer_event)

    def _read(self, layer: Labels | None) -> bool:
        """Whether they have changed."""
        array = self.anchor.on_one_channel(layer.data) if self.anchor and layer and layer.data.any() else None
        if array is self.array or (array is not None and self.array is not None and np.array_equal(array, self.array)):
            return False
        self.array = None if array is None else np.array(array, order="C")
        self.checksum = 0 if self.array is None else crc32(self.array.data)
        return True

    def _adopt(self, anchor: Anchor) -> None:
        """Marks that were opened from a file, or that lie beside the image's file under the name that exports get."""
        shape = tuple(length for axis, length in zip(anchor.source.axes, anchor.shape, strict=True) if axis != "C")
        opened = [one for one in self._viewer.layers if is_marks(one) and _OWNER not in one.metadata]
        found = [(one.data, one) for one in opened if one.data.shape == shape]
        if not found and (image := anchor.source.path) and image.exists():
            beside = marks_path(image.with_name(f"{anchor.source.stem}_mask{mask_suffix(image)}"))
            if beside not in self._searched and beside.exists():
                self._searched.add(beside)
                with suppress(TTAError):
                    found = [(data, None) for data, _, _ in read_layers(str(beside)) if data.shape == shape]
        if found:
            data, layer = found[-1]
            note_saved(self._add(anchor, np.array(data)), anchor.on_every_channel(np.array(data)))
            remove_layers(self._viewer.layers, [layer] if layer else [])

    def _add(self, anchor: Anchor, data: np.ndarray | None) -> Labels:
        check_size(anchor.shape, "An image with marks")
        if data is None:
            data = anchor.on_one_channel(np.zeros(anchor.shape, np.min_scalar_type(len(self._mask_values))))
        metadata = {"overlay": MARKS, "on top": True, _OWNER: _owner(anchor), SOURCE_KEY: anchor.source}
        layer = Labels(
            anchor.on_every_channel(data),
            name=f"{MARKS}: {anchor.layer.name}",
            colormap=marks_colours(len(self._mask_values)),
            opacity=0.8,
            metadata=metadata,
            **anchor.placement(),
        )
        layer.brush_size = max(2, max(anchor.shape) // _BRUSHES_ACROSS_IMAGE)
        self._viewer.layers.append(layer)
        return layer

    def _on_layer_event(self, event: Any) -> None:
        """The layer list passes on the events of its layers."""
        is_ours = self.anchor and event.type in ("paint", "set_data", "data") and is_marks(event.sources[0])
        if is_ours or event.type in ("inserted", "removed", "scale", "translate", "affine", "rotate"):
            self._after_event.start()
