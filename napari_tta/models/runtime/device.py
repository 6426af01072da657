"""Choose hardware that has been seen to work."""

from dataclasses import dataclass, replace
from typing import Literal

import torch

from napari_tta.errors import TTAError, cause_of
from napari_tta.models.runtime.cuda_advice import advice_for, why_no_cuda
from napari_tta.models.runtime.device_check import fault_of
from napari_tta.models.runtime.hardware import CPU, Hardware
from napari_tta.models.runtime.torch_internals import cpu_has_bfloat16

Precision = Literal["auto", "float32", "bfloat16"]


@dataclass(frozen=True)
class DeviceList:
    """What a user can choose from."""

    labels: dict[str, str]
    """By the name that `device=` takes, a label for each device that passed its check. The first is `auto`'s."""
    advice: str
    """Why there is no CUDA or why a GPU is left out, with what to install. Empty if there is nothing to say."""


def usable_devices() -> DeviceList:
    """It checks each GPU, which may take seconds."""
    labels, advice = {}, [] if torch.cuda.is_available() else [f"No CUDA: {why_no_cuda()}."]
    for name in present_devices():
        hardware = choose_hardware(name)
        advice += hardware.notes
        if name == "cpu" or hardware.device != CPU:
            labels[name] = f"{hardware.name}, {hardware.precision}"
    return DeviceList(labels, " ".join(advice))


def present_devices() -> list[str]:
    """Whether they work or not: CUDA's, Apple's MPS and the CPU, in the order of preference."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    return [*gpus, *["mps"] * torch.backends.mps.is_available(), "cpu"]


def choose_hardware(device: str = "auto", precision: Precision = "auto", dimensions: int = 2) -> Hardware:
    """CUDA when present, else Apple's MPS, else the CPU; bfloat16 where it is native.

    A GPU that fails its check on a tiny network of these dimensions gives way to float32, and then to the CPU.
    """
    return _checked(requested_hardware(device, precision), dimensions)


def requested_hardware(device: str, precision: Precision) -> Hardware:
    """As it was asked for, unchecked."""
    present = present_devices()
    kind, _, index = (present[0].partition(":")[0] if device == "auto" else device).partition(":")
    if kind not in ("cuda", "mps", "cpu") or not (index or "0").isdecimal():
        raise TTAError(f"There is no device {device!r}: choose auto, cpu, mps, cuda or cuda:N.")
    if kind == "cuda" and not torch.cuda.is_available():
        raise TTAError(f"CUDA is not available: {why_no_cuda()}.")
    if kind == "mps" and kind not in present:
        raise TTAError("Apple MPS is not available on this machine.")
    if kind == "cuda" and index and device not in present:
        raise TTAError(f"There is no device {device}: choose from {', '.join(present)}.")
    chosen, has_bfloat16 = torch.device(kind, int(index)) if int(index or 0) else torch.device(kind), False
    if kind == "cuda":
        try:
            chosen = torch.device(kind, int(index or torch.cuda.current_device()))
            has_bfloat16 = torch.cuda.get_device_capability(chosen) >= (8, 0)
        except RuntimeError as error:  # The first call starts CUDA, which may fail.
            return replace(requested_hardware("cpu", "auto"), notes=(f"CUDA cannot start: {cause_of(error)}.",))
    elif kind == "mps":
        chosen = torch.device(kind, 0)
    else:
        has_bfloat16 = cpu_has_bfloat16()
    return Hardware(chosen, has_bfloat16 if precision == "auto" else precision == "bfloat16")


def next_best(failed: Hardware, fault: str, dimensions: int) -> Hardware:
    """The hardware to go on with after a GPU's fault, with a note on it: the same GPU in float32, or else the CPU."""
    other = replace(failed, bfloat16=False) if failed.bfloat16 else Hardware(CPU, bfloat16=False)
    where = "in float32" if failed.bfloat16 else "on the CPU"
    note = f"The device {failed.device} failed in {failed.precision} ({fault}), so the work goes on {where}."
    # Only the last of several notes is still true.
    return _checked(replace(other, notes=(note, *advice_for(fault))), dimensions)


def _checked(hardware: Hardware, dimensions: int) -> Hardware:
    fault = None if hardware.device == CPU else fault_of(hardware, dimensions)
    return hardware if fault is None else next_best(hardware, fault, dimensions)
