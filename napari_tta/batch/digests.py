"""Hashes that tell whether two results came from the same things."""

import hashlib
import json
from pathlib import Path
from typing import Any

from napari_tta.errors import explained


def digest_of(*values: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with explained(f"Cannot read {path.name}"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_digest(folder: Path) -> str:
    """Of the names and the contents of all files under it."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name not in (".DS_Store", "Thumbs.db"))
    return digest_of([(path.relative_to(folder).as_posix(), file_digest(path)) for path in files])
