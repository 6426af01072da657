"""A layer's data and place, taken on the GUI thread for work on another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from napari.layers import Layer
from napari.utils.transforms import Affine

from napari_tta.errors import TTAError
from napari_tta.gui.layers.source import ORIGIN_KEY, LayerSource
from napari_tta.io.axes import guess_axes, with_axes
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


def own_transform(placement: dict[str, Any]) -> Affine:
    return Affine(**{key: placement[key] for key in ("scale", "translate", "rotate", "shear")})


@dataclass(frozen=True, eq=False)
class LayerImage:
    data: Any
    rgb: bool
    origin: LayerSource
    to_world: np.ndarray
    units: tuple[str | None, ...]
    level: int = 0
    other_channels: tuple[Any, ...] = ()

    @classmethod
    def from_layer(cls, layer: Layer, level: int = 0) -> Self:
        attributes = placement_of(layer, level) | {key: getattr(layer, key) for key in ("metadata", "axis_labels")}
        data = layer.data[level] if layer.multiscale else layer.data
        image = cls.from_attributes(data, attributes | {"multiscale": False, "rgb": getattr(layer, "rgb", False)})
        opened = Path(layer.source.path).absolute() if layer.source.path else None
        return replace(image, origin=replace(image.origin, path=image.origin.path or opened), level=level)

    def with_channels(self, layers: list[Layer]) -> Self:
        """Further channels, each in a layer of its own."""
        others = [self.from_layer(layer, self.level if layer.multiscale else 0) for layer in layers]
        for layer, other in zip(layers, others, strict=True):
            headers = [one.origin.header.get_best_affine() for one in (self, other) if one.origin.header is not None]
            same_place = other.data.shape == self.data.shape and np.allclose(other.to_world, self.to_world)
            if not same_place or (headers and not np.allclose(headers[0], headers[-1], atol=1e-3)):
                raise TTAError(f"The layer {layer.name} differs in shape or place from the first channel.")
        return replace(self, other_channels=tuple(other.data for other in others))

    @classmethod
    def from_attributes(cls, data: Any, attributes: dict[str, Any]) -> Self:
        # As an array, a pyramid would be its coarsest level.
        data, rgb = data[0] if attributes["multiscale"] else data, attributes.get("rgb", False)
        to_world = np.asarray(attributes["affine"]) @ own_transform(attributes).affine_matrix
        units = tuple(length_unit(unit) for unit in attributes["units"])
        return cls(data, rgb, _origin(data.shape, attributes, rgb), to_world, units)

    def guessed_axes(self, channels: int) -> str:
        return guess_axes(self.data.shape, self.origin.axes, channels)

    def scan(self, axes: str | None, channels: int) -> Scan:
        data = self.data if hasattr(self.data, "chunks") else np.asarray(self.data)
        bare = Scan(data, self.origin.axes, header=self.origin.header, path=self.origin.path, rgb=self.rgb)
        scan = with_axes(bare, axes, 1 if self.other_channels else channels)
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

        steps, start = np.linalg.norm(self.to_world[:-1, :-1], axis=0), self.to_world[:-1, -1]
        return replace(scan, spacing=by_axis(steps), origin=by_axis(start), unit=unit)


def _origin(shape: tuple[int, ...], attributes: dict[str, Any], rgb: bool) -> LayerSource:
    origin = attributes["metadata"].get(ORIGIN_KEY)
    if origin is not None and len(origin.axes) == len(shape):
        stored = dict(zip("XYZ", origin.header.get_data_shape(), strict=False)) if origin.header is not None else {}
        # A layer that was cropped keeps its metadata, but the header no longer describes it.
        fits = all(stored.get(axis, length) == length for axis, length in zip(origin.axes, shape, strict=True))
        return origin if fits else replace(origin, header=None)
    labels = [str(label).upper() for label in attributes["axis_labels"]]
    named = len(set(labels)) == len(labels) and set("YX") <= set(labels) <= set("TZYXC")
    axes = "".join(labels) if named else UNKNOWN_AXIS * len(labels)
    return LayerSource(axes + "C" * rgb, tuple(range(len(shape))))
