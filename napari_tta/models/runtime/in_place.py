"""Batch norms that overwrite their input where nothing else reads it: on a CPU, a new map costs more than the norm."""

from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from napari_tta.models.runtime.anatomy import CONVOLUTIONS, Anatomy
from napari_tta.models.runtime.torch_internals import batch_norm_in_place, has_forward_hooks


def normalize_in_place(network: nn.Module, anatomy: Anatomy) -> None:
    """Change each batch norm that follows a convolution in a Sequential, unless that convolution's map is cached."""
    names = {module: name for name, module in network.named_modules()}
    once: set[Any] = {
        module for module, name in names.items() if name in anatomy.calls and not has_forward_hooks(module)
    }
    recorded = {anatomy.bottleneck, *anatomy.encoder_levels}
    for sequence in filter(_is_sequence, once):
        for earlier, later in pairwise(sequence):
            while _is_sequence(later):
                later = later[0]
            is_norm = type(later) in (nn.BatchNorm2d, nn.BatchNorm3d) and names[later] in anatomy.batch_norms
            if (
                is_norm
                and isinstance(earlier, CONVOLUTIONS)
                and {earlier, later} <= once
                and names[earlier] not in recorded
            ):
                later.forward = partial(_normalize, later)


def _is_sequence(module: Any) -> bool:
    return type(module).forward is nn.Sequential.forward and len(module) > 0


def _normalize(norm: Any, features: Tensor) -> Tensor:
    if torch.is_grad_enabled() or norm.running_mean is None:
        return type(norm).forward(norm, features)
    return batch_norm_in_place(norm, features)
