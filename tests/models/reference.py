"""The real libraries that the tests compare with, which scripts/setup puts in a folder of their own."""

import os
import sys
from importlib import import_module
from pathlib import Path

import pytest

FOLDER = str(Path(sys.prefix) / "reference-libraries")


def reference_library(name):
    """Import it. If it is missing the test skips, except in CI, where it fails."""
    if FOLDER not in sys.path:
        sys.path.append(FOLDER)
    return import_module(name) if os.environ.get("NAPARI_TTA_REQUIRE_REFERENCES") else pytest.importorskip(name)
