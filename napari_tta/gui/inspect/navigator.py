"""Takes the viewer to a position in the mask, and rings it."""

import numpy as np
from napari import Viewer
from napari.layers import Points

from napari_tta.engine.inspection import reach_of
from napari_tta.gui.jobs.result import Result
from napari_tta.gui.layers.anchor import Anchor
from napari_tta.gui.layers.layer_image import in_viewer_units

_REACHES_IN_VIEW = 7
_RING_IN_REACHES = 1.5


class Navigator:
    """Moves the camera and the sliders, and keeps the layer of the ring."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self.ring: Points | None = None

    def go_to_slice(self, result: Result, position: np.ndarray) -> None:
        """In 2D and across the slices, however the user had turned the view."""
        dims, axes = self._viewer.dims, result.anchor.source.axes
        seen = [dims.ndim - len(axes) + axes.index(axis) for axis in result.step.image.grid.seen]
        if len(seen) == 2 and set(dims.displayed) != set(seen):
            dims.ndisplay = 2
            dims.order = (*(axis for axis in range(dims.ndim) if axis not in seen), *sorted(seen))
        self._move_sliders(result.anchor, position)

    def visit(self, result: Result, position: np.ndarray) -> None:
        anchor = result.anchor
        point, reach = self._move_sliders(anchor, position), reach_of(result.step)
        unit = in_viewer_units(anchor.layer, self._viewer.dims)
        self._mark(anchor, point[-len(unit) :] / unit, _RING_IN_REACHES * reach)
        camera = self._viewer.scene.camera
        camera.center = tuple(point[list(self._viewer.dims.displayed)])
        camera.zoom = min(self._viewer.canvas.size) / (_REACHES_IN_VIEW * reach * unit[-1])

    def pointer(self, result: Result) -> np.ndarray | None:
        """The pixel of the mask under the mouse pointer, in a 2D view, if that is no background."""
        anchor, viewer = result.anchor, self._viewer
        if viewer.dims.ndisplay == 3 or not viewer.mouse_over_canvas:
            return None
        point = np.array(viewer.dims.point)
        point[list(viewer.dims.displayed)] = np.take(viewer.cursor.position, viewer.dims.displayed)
        pixel = anchor.from_world(point[-anchor.layer.ndim :] / in_viewer_units(anchor.layer, viewer.dims)).round()
        is_inside = (pixel >= 0).all() and (pixel < result.mask.shape).all()
        return pixel if is_inside and result.mask[tuple(pixel.astype(int))] != result.step.card.mask_values[0] else None

    def unmark(self) -> None:
        """The ring's layer stays, because napari may be in the middle of removing others."""
        if self.ring and len(self.ring.data):
            self.ring.data = self.ring.data[:0]

    def release(self) -> None:
        if self.ring in self._viewer.layers:
            self._viewer.layers.remove(self.ring)

    def _move_sliders(self, anchor: Anchor, position: np.ndarray) -> np.ndarray:
        """Returns the point in all of the viewer's axes. The channel's slider stays where it is."""
        dims = self._viewer.dims
        point, first = np.array(dims.point, float), dims.ndim - len(anchor.shape)
        for axis, value in enumerate(anchor.to_world(position) * in_viewer_units(anchor.layer, dims)):
            if axis != anchor.channel_axis:
                point[first + axis] = value
        dims.point = tuple(point)
        return point

    def _mark(self, anchor: Anchor, point: np.ndarray, size: float) -> None:
        layers = self._viewer.layers
        selected = [layer for layer in layers.selection if layer is not self.ring]
        if self.ring in layers and self.ring and self.ring.ndim != len(point):
            layers.remove(self.ring)
        if self.ring is None or self.ring not in layers:
            self.ring = Points(
                ndim=len(point), name="place", metadata={"overlay": "place", "on top": True}, units=anchor.layer.units
            )
            self.ring.blending = "translucent_no_depth"
            layers.append(self.ring)
        layers.move(layers.index(self.ring), len(layers))
        # With the image's scale, so that it adds no positions to the sliders.
        self.ring.scale = scale = np.abs(anchor.placement()["scale"])
        self.ring.translate, self.ring.data = point, np.zeros((1, len(point)))
        self.ring.size, self.ring.border_width = size / scale[-1], 0.04
        self.ring.face_color, self.ring.border_color = "transparent", "#ff4545"
        self.ring.selected_data, self.ring.editable, self.ring.visible = set(), False, True
        layers.selection = selected
