"""A report on this machine's devices, for a user to paste: their checks, their times, and whether CUDA graphs pay."""

import platform
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from napari_tta.analysis.overlap import dice
from napari_tta.engine.adapter import Adapter
from napari_tta.engine.devices.graphs import Capture, Replayer, cuda_capture
from napari_tta.errors import cause_of
from napari_tta.models.loading import load_model
from napari_tta.models.model import Model
from napari_tta.models.runtime.device import present_devices, requested_hardware, usable_devices
from napari_tta.models.runtime.device_check import errors_against_cpu, fault_of
from napari_tta.models.runtime.hardware import CPU, Hardware
from napari_tta.stored import PACKAGE_VERSION

_SLICES = {"topotta": 1, "tegda": 10}


def device_report(devices: list[str] | None, images: int, side: int) -> Iterator[str]:
    """Lines of Markdown, as they are measured. A part that fails is reported, and the others go on."""
    hardware = [requested_hardware(name, "auto") for name in devices or present_devices()]
    versions = f"napari-tta {PACKAGE_VERSION}, Python {platform.python_version()}, torch {torch.__version__}"
    yield f"- {versions}, CUDA {torch.version.cuda}, {platform.platform()}, {torch.get_num_threads()} threads"
    if advice := usable_devices().advice:
        yield f"- {advice}"
    model = load_model("neurites", size="native")
    for one in hardware:
        yield f"- {one.device}: {one.name}"
        for dimensions in (2, 3):
            for bfloat16 in sorted({False, one.bfloat16}):
                checked = Hardware(one.device, bfloat16)
                yield from _tried(f"Check, {dimensions}D, {checked.precision}", _check, checked, dimensions)
        for method, slices in _SLICES.items():
            stacks = [_drawn_tubes(slices, side, seed) for seed in range(images)]
            yield from _tried(f"{method}, {images} images of {slices}×{side}×{side}", _runs, model, method, one, stacks)


def _tried(title: str, measure: Callable[..., Iterator[str]], *arguments: Any) -> Iterator[str]:
    try:
        for line in measure(*arguments):
            yield f"  - {title}: {line}."
    except Exception as error:
        yield f"  - {title}: FAILED: {cause_of(error)}."


def _check(hardware: Hardware, dimensions: int) -> Iterator[str]:
    errors = ", ".join(f"{name} {error:.2%}" for name, error in errors_against_cpu(hardware, dimensions).items())
    yield f"{'FAILED' if fault_of(hardware, dimensions) else 'passed'}; off the CPU's float32 by: {errors}"


def _runs(model: Model, method: str, hardware: Hardware, stacks: list[np.ndarray]) -> Iterator[str]:
    eager = Adapter(model, method, device=str(hardware.device))
    masks, seconds = _timed(eager, stacks)
    yield " ".join([*eager.hardware.notes, f"{eager.hardware.precision}, {_times(seconds)}"])
    if eager.hardware.device != CPU:
        on_cpu, _ = _timed(Adapter(model, method, device="cpu", precision="float32"), stacks[:1])
        yield f"Dice with the CPU's mask {dice(masks[0], on_cpu[0]):.4f}"
    if capture := _capture_on(eager.hardware):
        replayed = Adapter(model, method, device=str(hardware.device))
        replayer = replayed.replayer = Replayer(capture)
        others, taken = _timed(replayed, stacks)
        least = min(map(dice, masks, others))
        yield f"with CUDA graphs, captures included, {_times(taken)}"
        yield f"graphs: {dict(replayer.outcomes)}; lowest Dice with the eager masks {least:.4f}"


def _capture_on(hardware: Hardware) -> Capture | None:
    return cuda_capture(hardware.device) if hardware.device.type == "cuda" else None


def _timed(adapter: Adapter, stacks: list[np.ndarray]) -> tuple[list[np.ndarray], list[float]]:
    """Each image to its mask, which is on the host, so that the device has finished."""
    masks, seconds = [], []
    for stack in stacks:
        start = time.perf_counter()
        masks.append(adapter.adapt(stack, "ZYX").mask > 0)
        seconds.append(time.perf_counter() - start)
    return masks, seconds


def _times(seconds: list[float]) -> str:
    first, later = (round(1000 * value) for value in (seconds[0], statistics.median(seconds[len(seconds) // 2 :])))
    return f"first image {first} ms, median of the last half {later} ms, all {sum(seconds):.1f} s"


def _drawn_tubes(slices: int, side: int, seed: int) -> np.ndarray:
    """Bright winding lines on noise, (slices, side, side): where a smooth random field crosses zero."""
    generator = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(generator.normal(size=(slices, side, side)), (3, 12, 12))
    lines = ndimage.morphological_gradient((field > 0).astype(float), size=(1, 3, 3))
    image = 0.1 + 0.6 * ndimage.gaussian_filter(lines, (0, 0.8, 0.8)) + generator.normal(0, 0.03, lines.shape)
    return (255 * image.clip(0, 1)).astype(np.uint8)
