"""The layers that show a tracing over its mask, and the branch that lies under a click."""

from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Labels, Layer, Points, Vectors
from napari.utils.colormaps import Colormap

from napari_tta.analysis.tracing.result import Tracing
from napari_tta.gui.layers.layer_image import LayerImage, in_viewer_units, place, placement_of
from napari_tta.gui.napari_internals import remove_layers

MEASURE_COLOURS = ("#1a3cff", "#a020f0", "#ff3b3b", "#ffa500", "#ffff33")
"""From the lowest value to the highest."""
NODE_COLOURS = {"branch point": "#ffffff", "tip": "#39ff14", "root": "#ff2bd1"}
_POINTS_PER_SEGMENT = 3
_LINES_ACROSS_IMAGE = 400
_CLICK_REACH = 12
"""In pixels of the screen."""


class TraceLayers:
    """A layer of centrelines, coloured by a measure, and one of branch points, tips and roots."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self.layers: dict[type[Layer], Any] = {}
        self._mask: Labels | None = None
        self._points, self._owners = np.empty((0, 2)), np.empty(0, int)
        """The start of each segment in the mask layer's coordinates, and its branch."""

    def show(self, tracing: Tracing, mask: Labels, channel_axis: int | None) -> None:
        def in_layer(points: np.ndarray) -> np.ndarray:
            return points if channel_axis is None else np.insert(points, channel_axis, 0, axis=1)

        paths = [in_layer(path[[*range(0, len(path) - 1, _POINTS_PER_SEGMENT), -1]]) for path in tracing.paths]
        segments = np.concatenate(
            [np.empty((0, 2, mask.ndim)), *(np.stack([path[:-1], np.diff(path, axis=0)], axis=1) for path in paths)]
        )
        self._mask, self._points = mask, segments[:, 0]
        self._owners = np.repeat(np.arange(len(paths)), [len(path) - 1 for path in paths])
        width, selected = max(1, max(mask.data.shape[-2:]) / _LINES_ACROSS_IMAGE), set(self._viewer.layers.selection)
        self._put(Vectors, "centrelines", segments, vector_style="line", opacity=1).edge_width = width
        nodes = tracing.branch_points, tracing.tips, tracing.roots
        points = self._put(Points, "branch points and tips", in_layer(np.concatenate(nodes)), border_width=0)
        if any(counts := [len(one) for one in nodes]):
            points.face_color = np.repeat(list(NODE_COLOURS.values()), counts).tolist()
            points.size, points.selected_data = width * np.repeat([3, 3, 7], counts), set()
        self._viewer.layers.selection = selected & set(self._viewer.layers)

    def colour(self, values: np.ndarray, limits: tuple[float, float], chosen: int | None) -> None:
        """One value for each branch. The chosen branch is white, and one without a value grey."""
        if len(self._owners) and (lines := self.layers.get(Vectors)):
            colours = Colormap(list(MEASURE_COLOURS)).map(np.interp(np.nan_to_num(values), limits, (0, 1)))
            colours[np.isnan(values)] = 0.5, 0.5, 0.5, 1
            if chosen is not None:
                colours[chosen] = 1
            lines.set_view_slice()  # napari would colour a hidden layer's new lines by the indices of its old ones.
            lines.edge_color = colours[self._owners]

    def nearest(self, position: Any, view_direction: Any) -> tuple[int, np.ndarray] | None:
        """The branch under a click, and its point there. In 3D, the one nearest to the line of sight."""
        if not len(self._points):
            return None
        offsets = self._in_viewer(self._points) - np.asarray(position)[-self._points.shape[1] :]
        if view_direction is not None:
            sight = np.asarray(view_direction)[-offsets.shape[1] :]
            offsets -= np.outer(offsets @ sight, sight)
        distances = np.linalg.norm(offsets, axis=1)
        best = distances.argmin()
        is_near = distances[best] * self._viewer.scene.camera.zoom <= _CLICK_REACH
        return (int(self._owners[best]), self._points[best]) if is_near else None

    def centre_on(self, branch: int) -> None:
        points, dims = self._in_viewer(self._points[self._owners == branch]), self._viewer.dims
        dims.point = point = (*dims.point[: -points.shape[1]], *points[len(points) // 2])
        self._viewer.scene.camera.center = tuple(point[axis] for axis in dims.displayed)

    def clear(self) -> None:
        self._points, self._owners, layers, self.layers = self._points[:0], self._owners[:0], self.layers, {}
        remove_layers(self._viewer.layers, layers.values())

    def _in_viewer(self, points: np.ndarray) -> np.ndarray:
        assert self._mask
        to_world = LayerImage.from_layer(self._mask).to_world
        return (points @ to_world[:-1, :-1].T + to_world[:-1, -1]) * in_viewer_units(self._mask, self._viewer.dims)

    def _put(self, kind: type[Layer], name: str, data: np.ndarray, **style: Any) -> Any:
        assert self._mask
        layers, layer, placement = self._viewer.layers, self.layers.get(kind), placement_of(self._mask)
        if layer not in layers or layer is None or layer.ndim != self._mask.ndim:
            remove_layers(layers, [layer] if layer else [])
            options = style | placement | {"ndim": self._mask.ndim, "blending": "translucent_no_depth"}
            layer = self.layers[kind] = kind(data, name=name, metadata={"overlay": name, "on top": True}, **options)
            layers.append(layer)
        else:
            layer.data = data
            place(layer, placement)
        layer.editable = False
        return layer
