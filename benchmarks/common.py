"""What the benchmarks share. NAPARI_TTA_DATA names the folder that holds data/ and checkpoints/."""

import os
import time
from pathlib import Path

import torch

import napari_tta as tta

ROOT = Path(os.environ.get("NAPARI_TTA_DATA", "../shared"))
DATA = ROOT / "data"


def checkpoint(name):
    return ROOT / "checkpoints" / f"{name}.safetensors"


def model(name, **card):
    return tta.load_model(checkpoint(name), **card)


def timed(work):
    """The result and the seconds."""
    start = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, time.perf_counter() - start


def row(*cells):
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
