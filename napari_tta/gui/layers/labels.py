"""A Labels layer as a mask, in the place of its image."""

from collections.abc import Iterable
from dataclasses import replace

from napari.layers import Image, Layer

from napari_tta.gui.layers.layer_image import LayerImage
from napari_tta.io.scan import UNKNOWN_AXIS, Scan


def mask_scan(labels: LayerImage) -> Scan:
    """The mask of an image with a channel axis is shown on every channel, and is the same on all."""
    unnamed = "CTZYX"[-labels.data.ndim :] if UNKNOWN_AXIS in labels.source.axes else None
    scan = labels.scan(unnamed, channels=1)
    return scan.with_channel(0) if "C" in scan.axes else scan


def images_of(layers: Iterable[Layer]) -> list[LayerImage]:
    """The user's own images, from the top one down."""
    own = [layer for layer in layers if isinstance(layer, Image) and "overlay" not in layer.metadata]
    return [LayerImage.from_layer(layer) for layer in reversed(own)]


def on_image(labels: LayerImage, images: Iterable[LayerImage]) -> LayerImage:
    """A new Labels layer knows of no file, so it takes the place of the medical image that it covers."""
    known = [(one.source, one.source.geometry) for one in images if one.source.geometry and one.covers(labels)]
    is_clear = known and all(geometry.coincides_with(known[0][1]) for _, geometry in known)
    return replace(labels, source=known[0][0]) if is_clear and labels.source.path is None else labels
