"""Save any Labels layer through napari's File menu."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import napari

from napari_tta.errors import TTAError
from napari_tta.gui.layers.layer_image import LayerImage
from napari_tta.gui.layers.source import SOURCE_KEY, LayerSource
from napari_tta.io.atomic import refuse_to_replace
from napari_tta.io.files import format_of, write_mask
from napari_tta.io.formats import dicom, itk, nifti


def write_labels(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    labels, file = LayerImage.from_attributes(data, attributes), Path(path)
    is_medical = format_of(file) in (nifti, itk)
    if SOURCE_KEY not in attributes["metadata"]:
        unnamed = LayerSource("CTZYX"[-labels.data.ndim :], labels.source.order)
        labels = replace(labels, source=_source_of_image_under(labels, must_be_known=is_medical) or unnamed)
    elif is_medical and _has_lost_its_place(labels.source):
        raise _unknown_place()
    scan = labels.scan(None, channels=1)
    refuse_to_replace(file, [labels.source.checkpoint])
    # The mask of an image with a channel axis is shown on every channel, and is the same on all.
    write_mask(file, scan.on_grid(scan.data.take(0, scan.axes.index("C")) if "C" in scan.axes else scan.data))
    return [path]


def _source_of_image_under(labels: LayerImage, *, must_be_known: bool) -> LayerSource | None:
    """A new Labels layer knows of no file, so it takes the place of the medical image that it covers."""
    viewer = napari.current_viewer()
    images = [LayerImage.from_layer(layer) for layer in (viewer.layers if viewer else []) if hasattr(layer, "rgb")]
    sources = [image.source for image in images if image.covers(labels)]
    known = [(source, source.geometry) for source in sources if source.geometry]
    if known and all(geometry.coincides_with(known[0][1]) for _, geometry in known):
        return known[0][0]
    if must_be_known and any(image.source.geometry or _has_lost_its_place(image.source) for image in images):
        raise _unknown_place()
    return None


def _has_lost_its_place(source: LayerSource) -> bool:
    return not source.geometry and source.path is not None and format_of(source.path) in (nifti, dicom)


def _unknown_place() -> TTAError:
    return TTAError(
        "This layer's place in the patient is unknown. It must cover exactly one image that was opened with "
        "napari-tta's reader; or else save it as a TIFF."
    )
