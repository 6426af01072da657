"""PNG, JPEG and the other formats of ordinary pictures."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo

from napari_tta.errors import TTAError
from napari_tta.io.formats import SOFTWARE
from napari_tta.io.scan import Scan

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".ppm", ".pgm", ".webp")


def read(path: Path, *, palette_indices: bool = False) -> Scan:
    """With `palette_indices`, a picture with a coloured palette gives its indices, as a label image means them."""
    with Image.open(path) as stored:
        picture = ImageOps.exif_transpose(stored)
    if picture.mode in ("1", "LA"):
        picture = picture.convert("L")
    elif picture.mode not in ("L", "I", "I;16", "I;16B", "F", "RGB"):
        colours = picture.convert("RGBA").convert("RGB")
        if not np.ptp(np.asarray(colours), axis=-1).any():
            picture = colours.getchannel(0)
        elif not (palette_indices and picture.mode == "P"):
            picture = colours
    data = np.asarray(picture)
    return Scan(data, "YXC"[: data.ndim], path=path, rgb=data.ndim == 3)


def software(path: Path) -> str:
    with Image.open(path) as stored:
        return stored.info.get("Software", "")


def write(path: Path, scan: Scan) -> None:
    if path.suffix.lower() != ".png":
        raise TTAError(f"Results are saved as TIFF, NIfTI or PNG, not as {path.suffix}.")
    planes = scan.expanded("TZYXC")
    if planes.shape[:2] != (1, 1) or planes.dtype.kind == "f":
        raise TTAError("PNG holds only one plane of whole numbers: save this as TIFF or NIfTI.")
    notes = PngInfo()
    notes.add_text("Software", SOFTWARE)
    Image.fromarray(planes[0, 0] if scan.rgb else planes[0, 0, ..., 0]).save(path, pnginfo=notes)
