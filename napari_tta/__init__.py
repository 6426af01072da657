"""Test-time adaptation of segmentation models: TopoTTA and TEGDA."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from napari_tta.errors import TTAError

if TYPE_CHECKING:
    from napari_tta.analysis.tracing.measuring import trace
    from napari_tta.engine.adapter import Adapter
    from napari_tta.engine.teaching import teach
    from napari_tta.io.files import read_images
    from napari_tta.models.loading import load_model

__all__ = ["Adapter", "TTAError", "load_model", "read_images", "teach", "trace"]

# Feature maps are large and short-lived. Without huge pages, a third of a CPU's time on Linux goes to page faults.
# torch reads this at its first allocation.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

# Imported on first use, because torch takes seconds to load.
_HOMES = {
    "Adapter": "napari_tta.engine.adapter",
    "load_model": "napari_tta.models.loading",
    "read_images": "napari_tta.io.files",
    "teach": "napari_tta.engine.teaching",
    "trace": "napari_tta.analysis.tracing.measuring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
