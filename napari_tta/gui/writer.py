"""Save any Labels layer through napari's File menu."""

from pathlib import Path
from typing import Any

from napari_tta.errors import TTAError
from napari_tta.gui.layers.layer_image import LayerImage
from napari_tta.gui.layers.source import SOURCE_KEY
from napari_tta.io.atomic import refuse_to_replace
from napari_tta.io.files import split_name, write_mask
from napari_tta.io.formats import nifti


def write_labels(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    image = LayerImage.from_attributes(data, attributes)
    scan = image.scan(None if SOURCE_KEY in attributes["metadata"] else "CTZYX"[-image.data.ndim :], channels=1)
    from_nifti = image.source.path is not None and split_name(image.source.path)[1] in nifti.SUFFIXES
    if from_nifti and not scan.geometry.is_oriented and split_name(Path(path))[1] in nifti.SUFFIXES:
        raise TTAError(
            "This layer's place in its NIfTI file is unknown: open that with this plugin's reader, or save a TIFF."
        )
    refuse_to_replace(Path(path), [image.source.checkpoint])
    # The mask of an image with a channel axis is shown on every channel, and is the same on all.
    write_mask(Path(path), scan.on_grid(scan.data.take(0, scan.axes.index("C")) if "C" in scan.axes else scan.data))
    return [path]
