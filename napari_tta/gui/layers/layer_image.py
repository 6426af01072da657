"""A layer's data and place, taken on the GUI thread for work on another."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from napari.components import Dims
from napari.layers import Layer
from napari.utils.transforms import Affine

from napari_tta.errors import TTAError
from napari_tta.gui.layers.source import SOURCE_KEY, LayerSource
from napari_tta.io.axes import with_axes
from napari_tta.io.files import split_name
from napari_tta.io.geometry import Geometry
from napari_tta.io.scan import UNKNOWN_AXIS, Scan
from napari_tta.io.units import convert_length, length_unit

PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")


def placement_of(layer: Layer, level: int = 0, corner: Sequence[int] | None = None) -> dict[str, Any]:
    """For an array that starts at `corner` of one level of the layer."""
    placement = {key: getattr(layer, key) for key in PLACEMENT} | {"affine": layer.affine.affine_matrix}
    if not level and not corner:
        return placement
    factors = np.array(layer.downsample_factors[level])
    start = (np.add(corner or 0, 0.5) * factors) - 0.5
    return placement | {"scale": layer.scale * factors, "translate": own_transform(placement)(start)}


def place(layer: Layer, placement: dict[str, Any]) -> None:
    """Sets only what differs, since each change makes napari slice the layer again."""
    present = placement_of(layer)
    for key, value in placement.items():
        if not np.array_equal(present[key], value):
            setattr(layer, key, value)


def in_viewer_units(layer: Layer, dims: Dims) -> np.ndarray:
    """For each axis of the layer, its unit in the viewer's, which is the smallest of all layers' where they differ."""
    if dims.units is None:
        return np.ones(layer.ndim)
    pairs = zip(layer.units, dims.units[-layer.ndim :], strict=True)
    return np.array([(1 * own).m_as(common) for own, common in pairs])


def own_transform(placement: dict[str, Any]) -> Affine:
    return Affine(**{key: placement[key] for key in ("scale", "translate", "rotate", "shear")})


@dataclass(frozen=True, eq=False)
class LayerImage:
    """One level of a layer, without the layer: its data, what is known of its file, and its transform."""

    data: Any
    rgb: bool
    source: LayerSource
    to_world: np.ndarray
    units: tuple[str | None, ...]
    level: int = 0
    other_channels: tuple[Any, ...] = ()
    key: Hashable = None
    """Equal for layers that hold the same image, as when a file is opened again."""

    @classmethod
    def from_layer(cls, layer: Layer, level: int = 0) -> Self:
        attributes = placement_of(layer, level) | {key: getattr(layer, key) for key in ("metadata", "axis_labels")}
        data = layer.data[level] if layer.multiscale else layer.data
        image = cls.from_attributes(data, attributes | {"multiscale": False, "rgb": getattr(layer, "rgb", False)})
        path = image.source.path or (Path(layer.source.path).absolute() if layer.source.path else None)
        stem = image.source.stem or (split_name(path)[0] if path else "")
        # Another plugin may have made several layers of one file. napari numbers a name that is taken.
        key = (path, image.source.stem or re.sub(r" \[\d+\]$", "", layer.name)) if path else layer.unique_id
        return replace(image, source=replace(image.source, path=path, stem=stem), level=level, key=key)

    def with_channels(self, layers: Sequence[Layer]) -> Self:
        """Further channels, each in a layer of its own."""
        others = [self.from_layer(layer, self.level if layer.multiscale else 0) for layer in layers]
        for layer, other in zip(layers, others, strict=True):
            ours, theirs = self.source.geometry, other.source.geometry
            if other.rgb != self.rgb or not self.covers(other) or (ours and theirs and not ours.coincides_with(theirs)):
                raise TTAError(f"The layer {layer.name} differs in shape or place from the first channel.")
        return replace(self, other_channels=tuple(other.data for other in others))

    @classmethod
    def from_attributes(cls, data: Any, attributes: dict[str, Any]) -> Self:
        # As an array, a pyramid would be its coarsest level.
        data, rgb = data[0] if attributes["multiscale"] else data, attributes.get("rgb", False)
        to_world = np.asarray(attributes["affine"]) @ own_transform(attributes).affine_matrix
        units = tuple(length_unit(unit) for unit in attributes["units"])
        return cls(data, rgb, _source(data.shape, attributes, rgb), to_world, units)

    def covers(self, other: "LayerImage") -> bool:
        """Whether both have the same pixels in the viewer."""
        shapes = [one.data.shape[: len(one.units)] for one in (self, other)]
        return shapes[0] == shapes[1] and np.allclose(other.to_world, self.to_world)

    def named(self, axes: str | None, channels: int) -> Scan:
        """With the user's axes, or those guessed for a model with so many channels. It reads no pixel."""
        source = self.source
        bare = Scan(self.data, source.axes, source.geometry or Geometry(), source.path, self.rgb, source.channel_names)
        return with_axes(bare, axes, channels)

    def scan(self, axes: str | None, channels: int) -> Scan:
        data = self.data if hasattr(self.data, "chunks") else np.asarray(self.data)
        scan = replace(self.named(axes, 1 if self.other_channels else channels), data=data)
        if self.other_channels:
            scan = replace(scan, data=np.stack([data, *self.other_channels], axis=-1), axes=scan.axes + "C")
        units = {axis: unit for axis, unit in zip(scan.axes, self.units, strict=False) if axis in "ZYX"}
        unit = units.get("X")

        def by_axis(values: np.ndarray) -> dict[str, float]:
            return {
                axis: convert_length(float(value), units.get(axis) or unit, unit) if unit else float(value)
                for axis, value in zip(scan.axes, values, strict=False)
                if axis != "C"
            }

        spacing, origin = by_axis(np.linalg.norm(self.to_world[:-1, :-1], axis=0)), by_axis(self.to_world[:-1, -1])
        if self.source.geometry:
            return replace(scan, geometry=scan.geometry.with_spacing({**scan.geometry.spacing, **spacing}))
        return replace(scan, geometry=Geometry(spacing, origin, unit=unit))


def _source(shape: tuple[int, ...], attributes: dict[str, Any], rgb: bool) -> LayerSource:
    source = attributes["metadata"].get(SOURCE_KEY)
    if source is not None and len(source.axes) == len(shape):
        return source if source.shape == tuple(shape) else replace(source, geometry=None)
    labels = [str(label).upper() for label in attributes["axis_labels"]]
    named = len(set(labels)) == len(labels) and set("YX") <= set(labels) <= set("TZYXC")
    axes = "".join(labels) if named else UNKNOWN_AXIS * len(labels)
    return LayerSource(axes + "C" * rgb, tuple(range(len(shape))))
