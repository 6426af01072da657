"""PNG, JPEG and the other formats of ordinary pictures. The frames of an animation are time points."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageSequence
from PIL.PngImagePlugin import PngInfo

from napari_tta.errors import TTAError
from napari_tta.io.damage import cut_short
from napari_tta.io.formats import SOFTWARE
from napari_tta.io.formats.display import mask_palette, through_palette, upright
from napari_tta.io.limits import check_size
from napari_tta.io.scan import Scan
from napari_tta.io.stored_image import StoredImage

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".ppm", ".pgm", ".pbm", ".pnm", ".webp", ".jp2")
WRITTEN = (".png",)


def images(path: Path) -> list[StoredImage]:
    return [StoredImage(path, partial(_read, path), load_indices=partial(_read, path, as_labels=True))]


def is_animated(path: Path) -> bool:
    with suppress(Exception), Image.open(path) as stored:  # A broken file fails when it is read.
        return _frame_count(stored) > 1
    return False


def software(path: Path) -> str:
    with Image.open(path) as stored:
        return stored.info.get("Software", "")


def write(path: Path, scan: Scan) -> None:
    _save(_plane(scan), path)


def write_with_palette(path: Path, mask: Scan) -> None:
    """The values stay the same, but a picture viewer shows them. PNG has no palette for more than 8 bits."""
    picture = _plane(mask)
    if picture.mode == "L":
        picture.putpalette(mask_palette(mask.data).tobytes())
    _save(picture, path)


def _read(path: Path, *, as_labels: bool = False) -> Scan:
    with Image.open(path) as stored:
        # Pillow takes the frames that have arrived for all.
        if stored.format == "GIF" and not path.read_bytes().rstrip(b"\0\r\n").endswith(b"\0;"):
            raise cut_short(path)
        count = _frame_count(stored)
        check_size((count, stored.height, stored.width), path.name)
        if count > 1:
            frames = [
                _pixels(frame.convert("RGB") if frame.mode == "P" else frame)
                for frame in ImageSequence.all_frames(stored)
            ]
            data = np.stack([frame if frame.ndim == 3 else np.stack([frame] * 3, -1) for frame in frames])
            data = data if np.ptp(data, axis=-1).any() else data[..., 0]
            return Scan(data, "TYXC"[: data.ndim], rgb=data.ndim == 4)
        deep = _deep_colours(stored, path)
        data = upright(
            _pixels(stored, as_labels) if deep is None else deep, stored.getexif().get(ExifTags.Base.Orientation)
        )
    return Scan(data, "YXC"[: data.ndim], rgb=data.ndim == 3)


def _frame_count(stored: Any) -> int:
    """The further pictures in a phone's JPEG are previews and depth maps."""
    return 1 if stored.format == "MPO" else getattr(stored, "n_frames", 1)


def _deep_colours(stored: Any, path: Path) -> np.ndarray | None:
    """Of a colour picture with 16 bits a channel, Pillow would keep the top eight."""
    if stored.mode not in ("RGB", "RGBA"):
        return None
    if stored.format == "JPEG2000" or (stored.format == "PNG" and ";16" in str(stored.tile[0][3])):
        data = (imagecodecs.png_decode if stored.format == "PNG" else imagecodecs.jpeg2k_decode)(path.read_bytes())
        return data[..., :3] if data.shape[-1] > 2 else data[..., 0]
    if stored.format == "PPM" and stored.tile[0][0] == "ppm" and stored.tile[0][3][-1] > 255:
        data = np.fromfile(path, ">u2", 3 * stored.height * stored.width, offset=stored.tile[0][2])
        return data.reshape(stored.height, stored.width, 3).astype(np.uint16)
    return None


def _pixels(picture: Any, as_labels: bool = False) -> np.ndarray:
    """(Y, X), or (Y, X, 3) in colour."""
    if picture.mode == "P":
        indices, palette = np.asarray(picture), np.zeros((256, 3), np.uint8)
        colours = np.reshape(picture.getpalette(), (-1, 3))
        palette[: len(colours)] = colours
        return indices if picture.info.get("Software") == SOFTWARE else through_palette(indices, palette, as_labels)
    if picture.mode in ("L", "I", "I;16", "I;16B", "F", "RGB"):
        return np.asarray(picture)
    layers = np.asarray(picture.convert("RGBA"))
    colours, alpha = layers[..., :3], layers[..., 3]
    if alpha.min() < alpha.max() and (colours == colours[0, 0]).all():
        return alpha  # A drawing on a transparent sheet.
    if as_labels:
        colours = colours * (alpha > 0)[..., None]
        if alpha.min() == 0 and (colours[alpha > 0] == colours[alpha > 0][:1]).all():
            return alpha
    return colours if np.ptp(colours, axis=-1).any() else colours[..., 0]


def _plane(scan: Scan) -> Image.Image:
    planes = scan.expanded("TZYXC")
    if planes.shape[:2] != (1, 1) or planes.dtype.kind == "f":
        raise TTAError("PNG holds only one plane of whole numbers: save this as TIFF or NIfTI.")
    return Image.fromarray(planes[0, 0] if scan.rgb else planes[0, 0, ..., 0])


def _save(picture: Image.Image, path: Path) -> None:
    notes = PngInfo()
    notes.add_text("Software", SOFTWARE)
    picture.save(path, pnginfo=notes)
