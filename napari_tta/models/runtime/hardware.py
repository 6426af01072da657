"""Where a network runs, and in which precision."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from napari_tta.models.runtime.anatomy import BATCH_NORMS, CONVOLUTIONS, SAMPLE_NORMS
from napari_tta.models.runtime.cuda_advice import why_no_cuda
from napari_tta.models.runtime.torch_internals import wrap_convolution

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Hardware:
    """A torch device, and whether passes on it run in bfloat16 or in float32."""

    device: torch.device
    bfloat16: bool
    notes: tuple[str, ...] = field(default=(), compare=False)
    """Why it is used in place of the hardware that was asked for."""

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return f"CUDA ({torch.cuda.get_device_name(self.device)})"
        return "Apple MPS" if self.device.type == "mps" else "CPU"

    @property
    def precision(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)

    def layout(self, dimensions: int) -> torch.memory_format:
        if self.device.type == "mps":  # See `for_kernels`.
            return torch.contiguous_format
        return torch.channels_last if dimensions == 2 else torch.channels_last_3d

    def prepare(self, module: nn.Module) -> nn.Module:
        """A copy of the module for this hardware."""
        copy = deepcopy(module).to(self.device)
        is_on_mps = any(parameter.is_mps for parameter in copy.parameters())
        for layer in copy.modules():
            if self.bfloat16 and self.device.type == "cpu" and isinstance(layer, CONVOLUTIONS):
                wrap_convolution(layer, _convolve_safely)
            if is_on_mps and isinstance(layer, CONVOLUTIONS + BATCH_NORMS + SAMPLE_NORMS):
                layer.register_forward_pre_hook(lambda _, inputs: tuple(map(for_kernels, inputs)))
                layer.register_forward_hook(lambda _, inputs, output: for_kernels(output))
        return copy

    def describe(self) -> str:
        without_cuda = [] if torch.cuda.is_available() else [f"No CUDA: {why_no_cuda()}."]
        return " ".join([f"{self.name}, {self.precision}.", *self.notes, *without_cuda])


def for_kernels(maps: Any) -> Any:
    """On Apple's MPS, a contiguous tensor whose gradient is contiguous too; elsewhere the tensor as it is.

    MPS's convolutions and norms have crashed or given wrong gradients on channels-last maps and other strided views.
    """
    if not (isinstance(maps, Tensor) and maps.is_mps):
        return maps
    maps = maps.contiguous()
    if maps.requires_grad:
        maps.register_hook(Tensor.contiguous)
    return maps


def _convolve_safely(convolve: Any, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """In bfloat16, oneDNN gives garbage for the weights' gradient where a map is narrower than the kernel."""
    if all(side >= taps for side, taps in zip(features.shape[2:], weight.shape[2:], strict=True)):
        return convolve(features, weight, bias)
    with torch.autocast("cpu", enabled=False):
        return convolve(features.to(weight.dtype), weight, bias).bfloat16()
