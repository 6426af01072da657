"""The real libraries that the tests compare with, which scripts/setup puts in a folder of their own."""

import os
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
import torch

# Under any other name, hypothesis would search it for constants as if it were our code.
FOLDER = str(Path(sys.prefix, "references", "site-packages"))


@cache
def _declare_torchvision_operators():
    """PyPI's torchvision imports beside a CPU-only torch once these exist. Segmentation never calls them."""
    if not torch.backends.cuda.is_built() and sys.platform == "linux":
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")


def reference_library(name):
    """Import it. If it is missing the test skips, except in CI, where it fails."""
    if FOLDER not in sys.path:
        sys.path.append(FOLDER)
    if name in ("torchvision", "segmentation_models_pytorch") and Path(FOLDER, "torchvision").is_dir():
        _declare_torchvision_operators()
    return import_module(name) if os.environ.get("NAPARI_TTA_REQUIRE_REFERENCES") else pytest.importorskip(name)
