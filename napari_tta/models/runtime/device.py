"""Where a network runs, and in which precision."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn

from napari_tta.errors import TTAError, explained
from napari_tta.models.runtime.torch_internals import cpu_has_bfloat16, wrap_convolution

Precision = Literal["auto", "float32", "bfloat16"]


@dataclass(frozen=True)
class Hardware:
    """A torch device, and whether passes on it run in bfloat16 or in float32."""

    device: torch.device
    bfloat16: bool

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)

    def layout(self, dimensions: int) -> torch.memory_format:
        if self.device.type == "mps":  # Its backward passes do not all take channels-last.
            return torch.contiguous_format
        return torch.channels_last if dimensions == 2 else torch.channels_last_3d

    def prepare(self, module: nn.Module) -> nn.Module:
        """A copy of the module for this hardware."""
        copy = deepcopy(module).to(self.device)
        if self.bfloat16 and self.device.type == "cpu":
            for layer in copy.modules():
                if isinstance(layer, nn.Conv2d | nn.Conv3d):
                    wrap_convolution(layer, _convolve_safely)
        return copy

    def describe(self) -> str:
        precision = "bfloat16" if self.bfloat16 else "float32"
        if self.device.type == "cuda":
            return f"CUDA ({torch.cuda.get_device_name(self.device)}), {precision}."
        name = "Apple MPS" if self.device.type == "mps" else "CPU"
        return f"{name}, {precision}." + ("" if torch.cuda.is_available() else f" No CUDA: {_why_no_cuda()}.")


def choose_hardware(device: str = "auto", precision: Precision = "auto") -> Hardware:
    """CUDA when present, else Apple's MPS, else the CPU; bfloat16 where it is native."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind = device.partition(":")[0]
    if kind not in ("cuda", "mps", "cpu"):
        raise TTAError(f"There is no device {device!r}: choose auto, cpu, mps, cuda or cuda:N.")
    if kind == "cuda" and not torch.cuda.is_available():
        raise TTAError(f"CUDA is not available: {_why_no_cuda()}.")
    if kind == "mps" and not torch.backends.mps.is_available():
        raise TTAError("Apple MPS is not available on this machine.")
    with explained(f"Cannot use the device {device}"):
        chosen = torch.empty(0, device=device).device
    return Hardware(chosen, _has_native_bfloat16(chosen) if precision == "auto" else precision == "bfloat16")


def _convolve_safely(
    convolve: Any, features: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
) -> torch.Tensor:
    """In bfloat16, oneDNN gives garbage for the weights' gradient where a map is narrower than the kernel."""
    if all(side >= taps for side, taps in zip(features.shape[2:], weight.shape[2:], strict=True)):
        return convolve(features, weight, bias)
    with torch.autocast("cpu", enabled=False):
        return convolve(features.to(weight.dtype), weight, bias).bfloat16()


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and cpu_has_bfloat16()


def _why_no_cuda() -> str:
    if torch.backends.cuda.is_built():
        return "PyTorch found no NVIDIA GPU with a working driver"
    return "this PyTorch was built without it"
