"""Open NIfTI and TIFF files with their calibration."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_tta.gui.layers.source import ORIGIN_KEY, LayerSource
from napari_tta.io.axes import slicing_axis
from napari_tta.io.files import read_image, split_name
from napari_tta.io.formats import nifti, tiff

if TYPE_CHECKING:
    from collections.abc import Callable

LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> "Callable[[str], list[LayerData]] | None":
    if not isinstance(path, str):
        return None
    if Path(path).is_dir():
        return read_layers if any(split_name(file)[1] for file in Path(path).iterdir()) else None
    return read_layers if split_name(Path(path))[1] in nifti.SUFFIXES + tiff.SUFFIXES else None


def read_layers(path: str) -> list[LayerData]:
    """Shown along the array's axes, since napari cannot slice obliquely. The true affine stays in the metadata."""
    scan = read_image(Path(path).absolute())
    # The acquisition plane comes last, which is the plane that napari shows.
    across = slicing_axis(scan)
    shown = across + "ZYX".replace(across, "") + ("C" if scan.rgb else "")
    order = tuple(sorted(range(len(scan.axes)), key=lambda index: shown.find(scan.axes[index])))
    axes = "".join(scan.axes[index] for index in order)
    world = axes[:-1] if scan.rgb else axes
    name = split_name(Path(path))[0]
    options = {
        "name": name,
        "scale": [scan.spacing.get(axis, scan.spacing.get("X", 1) if axis in "ZY" else 1) for axis in world],
        "translate": [scan.origin.get(axis, 0) for axis in world],
        "units": [scan.unit if scan.unit and axis in "ZYX" else "pixel" for axis in world],
        "metadata": {ORIGIN_KEY: LayerSource(axes, order, scan.header, scan.path)},
    }
    if scan.header is not None:
        options["metadata"]["affine"] = scan.header.get_best_affine()  # type: ignore[index]
    # napari draws only the machine's own byte order.
    data = scan.data.transpose(order).astype(scan.data.dtype.newbyteorder("="), copy=False)
    if name.endswith("_mask") and data.dtype.kind in "iu" and not scan.rgb:
        return [(data, options, "labels")]
    return [(data, options | {"rgb": scan.rgb}, "image")]
