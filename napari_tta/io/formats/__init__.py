"""A module for each file format, with `SUFFIXES` and `images`, which lists a file's images from its header.

One that results are saved in also has `WRITTEN` (those suffixes), `write`, and `software`, which names a file's writer.
A format's library is imported when such a file is opened.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from napari_tta.errors import TTAError

SOFTWARE = "napari-tta"
"""Stamped into every file that is written, so that a result is never taken for an image to segment."""


def microscopy_library(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise TTAError(
            f'Reading {path.name} needs the microscopy extra: pip install "napari-tta[microscopy]".'
        ) from None
