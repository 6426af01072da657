"""Save any Labels layer through napari's File menu."""

from pathlib import Path
from typing import Any

import napari

from napari_tta.errors import TTAError
from napari_tta.gui.layers.labels import images_of, mask_scan, on_image
from napari_tta.gui.layers.layer_image import LayerImage
from napari_tta.gui.layers.source import SOURCE_KEY, LayerSource
from napari_tta.io.atomic import refuse_to_replace
from napari_tta.io.files import format_of, write_mask
from napari_tta.io.formats import dicom, itk, nifti


def write_labels(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    labels, viewer, file = LayerImage.from_attributes(data, attributes), napari.current_viewer(), Path(path)
    images = images_of(viewer.layers) if viewer and SOURCE_KEY not in attributes["metadata"] else []
    labels = on_image(labels, images)
    is_of_a_patient = any(_is_medical(one.source) for one in (labels, *images))
    if format_of(file) in (nifti, itk) and is_of_a_patient and not labels.source.geometry:
        raise TTAError(
            "This layer's place in the patient is unknown. It must cover exactly one image that was opened with "
            "napari-tta's reader; or else save it as a TIFF."
        )
    refuse_to_replace(file, [labels.source.checkpoint])
    write_mask(file, mask_scan(labels))
    return [path]


def _is_medical(source: LayerSource) -> bool:
    return bool(source.geometry or (source.path and format_of(source.path) in (nifti, dicom)))
