"""Images to try the plugin on, in napari's Open Sample menu. None needs a download."""

from typing import TYPE_CHECKING

import numpy as np
from skimage.data import retina

from napari_tta.drawing import specimens
from napari_tta.gui.reader import LayerData, layer_data
from napari_tta.io.geometry import Geometry
from napari_tta.io.scan import Scan

if TYPE_CHECKING:
    from napari_tta.drawing.rendering import Scene

TITLES = {"fundus": "Retina", "neuron": "Neuron", "axons": "3D axon"}
"""By their keys in napari.yaml."""
_PIXEL_MICROMETRES = 0.4
_COUNTS_AT_FULL_LIGHT = 1000


def fundus() -> list[LayerData]:
    """A photograph by Mikael Häggström (CC0), which comes with scikit-image."""
    return [layer_data(Scan(retina(), "YXC", rgb=True), "retina")]


def neuron() -> list[LayerData]:
    rng = np.random.default_rng(3)
    return [_photographed(rng, specimens.neuron(rng), "neuron")]


def axons() -> list[LayerData]:
    rng = np.random.default_rng(1)
    return [_photographed(rng, specimens.axon_stack(rng), "axon")]


def _photographed(rng: np.random.Generator, scene: "Scene", name: str) -> LayerData:
    data = (_COUNTS_AT_FULL_LIGHT * specimens.photographed(rng, scene.light).clip(0)).astype(np.uint16).squeeze()
    axes = "ZYX"[-data.ndim :]
    spacing = {axis: _PIXEL_MICROMETRES * (3 if axis == "Z" else 1) for axis in axes}
    return layer_data(Scan(data, axes, Geometry(spacing, unit="µm")), name)
