"""The part of a layer that the user is looking at, or has drawn a box around."""

from enum import Enum

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Shapes

from napari_tta.errors import TTAError
from napari_tta.gui.layers.layer_image import in_viewer_units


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
    position = np.round(_in_data(viewer.dims.point, viewer, layer) / factors[level]).clip(0, shape - 1)
    corners = np.array([position, position + 1])
    if part is Part.SLICE:
        within = np.array([0 * shape, shape])
    elif part is Part.VISIBLE:
        within = (layer.corner_pixels + np.array([[0], [1]])) * factors[layer.data_level] / factors[level]
    else:
        within = (_drawn_box(viewer, layer) + 0.5) / factors[level]
    corners[:, displayed] = np.round(within[:, displayed]).clip(0, shape[displayed])
    return tuple((int(start), int(stop)) for start, stop in corners.T)


def go_to_structure(viewer: ViewerModel, mask: Labels, background: int) -> None:
    """To the slice with the most of the mask, if the one on show has none."""
    first = viewer.dims.ndim - mask.ndim
    hidden = [axis - first for axis in sorted(viewer.dims.not_displayed) if axis >= first]
    if not hidden:
        return
    areas = np.count_nonzero(mask.data != background, axis=tuple({*range(mask.ndim)} - {*hidden}))
    position = _in_data(viewer.dims.point, viewer, mask).round().clip(0, np.subtract(mask.data.shape, 1)).astype(int)
    if areas.any() and not areas[tuple(position[hidden])]:
        position[hidden] = np.unravel_index(areas.argmax(), areas.shape)
        point = np.multiply(mask.data_to_world(position), in_viewer_units(mask, viewer.dims))
        viewer.dims.set_point([first + axis for axis in hidden], point[hidden])


def _in_data(point: tuple[float, ...], viewer: ViewerModel, layer: Layer) -> np.ndarray:
    return np.asarray(layer.world_to_data(point[-layer.ndim :] / in_viewer_units(layer, viewer.dims)))


def _drawn_box(viewer: ViewerModel, layer: Image) -> np.ndarray:
    shapes = next((one for one in reversed(viewer.layers) if isinstance(one, Shapes) and one.data), None)
    if shapes is None:
        raise TTAError("Draw a rectangle in a Shapes layer first.")
    vertices = shapes.data[max(shapes.selected_data, default=-1)]
    drawn = (np.multiply(shapes.data_to_world(one), in_viewer_units(shapes, viewer.dims)) for one in vertices)
    points = [_in_data((*viewer.dims.point[: -shapes.ndim], *one), viewer, layer) for one in drawn]
    return np.array([np.min(points, axis=0), np.max(points, axis=0)])
