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
