"""The part of a layer that the user is looking at, or has drawn a box around."""

from enum import Enum

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Shapes
from skimage.draw import polygon2mask

from napari_tta.errors import TTAError
from napari_tta.gui.layers.layer_image import in_viewer_units

_ELLIPSE_CORNERS = 64


class Part(Enum):
    """How much of an image a run covers. No StrEnum, which a PySide6 combo box would give back as a plain string."""

    WHOLE = "whole image"
    VISIBLE = "visible region"
    SLICE = "current slice"
    BOX = "drawn box"


def bounds_of(part: Part, viewer: ViewerModel, layer: Image, level: int) -> tuple[tuple[int, int], ...] | None:
    """Start and stop along each axis of the layer's data at that level."""
    if part is Part.WHOLE:
        return None
    shape, factors = np.array(layer.level_shapes[level]), np.array(layer.downsample_factors)
    # napari lines a layer's axes up with the viewer's last ones.
    displayed = [axis - (viewer.dims.ndim - layer.ndim) for axis in viewer.dims.displayed]
    displayed = [axis for axis in displayed if axis >= 0]
    position = np.round(in_data(viewer.dims.point, viewer, layer) / factors[level]).clip(0, shape - 1)
    corners = np.array([position, position + 1])
    if part is Part.SLICE:
        within = np.array([0 * shape, shape])
    elif part is Part.VISIBLE:
        within = (layer.corner_pixels + np.array([[0], [1]])) * factors[layer.data_level] / factors[level]
    else:
        within = (_drawn_box(viewer, layer) + 0.5) / factors[level]
    corners[:, displayed] = np.round(within[:, displayed]).clip(0, shape[displayed])
    return tuple((int(start), int(stop)) for start, stop in corners.T)


def drawn_region(viewer: ViewerModel, layer: Layer) -> np.ndarray:
    """True within the shapes of the top Shapes layer, along the layer's last two axes."""
    shapes, region = _top_shapes(viewer), np.zeros(layer.data.shape[-2:], bool)
    turn = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS)[:, None]
    for vertices, kind in zip(shapes.data, shapes.shape_type, strict=True):
        if kind == "ellipse":  # napari keeps only the corners of its box.
            sides = (vertices[[1, 3]] - vertices[0]) / 2
            vertices = vertices.mean(axis=0) + np.cos(turn) * sides[0] + np.sin(turn) * sides[1]
        region |= polygon2mask(region.shape, _on_layer(vertices, shapes, viewer, layer)[:, -2:])
    return region


def go_to_structure(viewer: ViewerModel, mask: Labels, background: int) -> None:
    """To the slice with the most of the mask, if the one on show has none."""
    first = viewer.dims.ndim - mask.ndim
    hidden = [axis - first for axis in sorted(viewer.dims.not_displayed) if axis >= first]
    if not hidden:
        return
    areas = np.count_nonzero(mask.data != background, axis=tuple({*range(mask.ndim)} - {*hidden}))
    position = in_data(viewer.dims.point, viewer, mask).round().clip(0, np.subtract(mask.data.shape, 1)).astype(int)
    if areas.any() and not areas[tuple(position[hidden])]:
        position[hidden] = np.unravel_index(areas.argmax(), areas.shape)
        point = np.multiply(mask.data_to_world(position), in_viewer_units(mask, viewer.dims))
        viewer.dims.set_point([first + axis for axis in hidden], point[hidden])


def in_data(point: tuple[float, ...], viewer: ViewerModel, layer: Layer) -> np.ndarray:
    return np.asarray(layer.world_to_data(point[-layer.ndim :] / in_viewer_units(layer, viewer.dims)))


def _drawn_box(viewer: ViewerModel, layer: Image) -> np.ndarray:
    shapes = _top_shapes(viewer)
    points = _on_layer(shapes.data[max(shapes.selected_data, default=-1)], shapes, viewer, layer)
    return np.array([points.min(axis=0), points.max(axis=0)])


def _top_shapes(viewer: ViewerModel) -> Shapes:
    if shapes := next((one for one in reversed(viewer.layers) if isinstance(one, Shapes) and one.data), None):
        return shapes
    raise TTAError("Draw a rectangle in a Shapes layer first.")


def _on_layer(vertices: np.ndarray, shapes: Shapes, viewer: ViewerModel, layer: Layer) -> np.ndarray:
    drawn = (np.multiply(shapes.data_to_world(one), in_viewer_units(shapes, viewer.dims)) for one in vertices)
    return np.array([in_data((*viewer.dims.point[: -shapes.ndim], *one), viewer, layer) for one in drawn])
