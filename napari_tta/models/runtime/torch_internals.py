"""Every use of torch's private or undocumented APIs. After an upgrade of torch, check this file first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_COMPILED_MODULE = "_orig_mod"
_WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def uncompiled(module: nn.Module) -> nn.Module:
    """The module that `torch.compile` has wrapped, or else the module itself."""
    return getattr(module, _COMPILED_MODULE, module)


def uncompiled_key(key: str) -> str:
    """A state dict's key as it was before `torch.compile`."""
    return key.replace(f"{_COMPILED_MODULE}.", "")


def times_changed(tensor: Tensor) -> int:
    """A count that every in-place operation on the tensor raises."""
    return tensor._version


def has_forward_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks)


@contextmanager
def with_tensors(layer: nn.Module, tensors: Mapping[str, Tensor | None]) -> Iterator[None]:
    """Replace some of a layer's own parameters and buffers for a while, by plain tensors or None."""
    homes: dict[str, Any] = {name: layer._buffers if name in layer._buffers else layer._parameters for name in tensors}
    originals = {name: home[name] for name, home in homes.items()}
    for name, home in homes.items():
        home[name] = tensors[name]
    try:
        yield
    finally:
        for name, home in homes.items():
            home[name] = originals[name]


def padding_of(conv: Any) -> tuple[int, ...]:
    """A convolution's padding as `functional.pad` takes it, also where it was given as "same"."""
    if conv.padding_mode == "zeros" and not isinstance(conv.padding, str):
        # Libraries that dilate a built network set only this.
        return tuple(amount for amount in reversed(conv.padding) for _ in range(2))
    return tuple(conv._reversed_padding_repeated_twice)


def convolve(conv: Any, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The layer's convolution, with its stride and padding, but with these weights."""
    return conv._conv_forward(features, weight, bias)


def wrap_convolution(conv: Any, wrapper: Callable[..., Tensor]) -> None:
    """Let `wrapper(plain convolution, features, weight, bias)` do the layer's convolutions, `convolve`'s too."""
    conv._conv_forward = partial(wrapper, partial(type(conv)._conv_forward, conv))


def batch_norm_in_place(norm: Any, features: Tensor) -> Tensor:
    """With the norm's stored statistics."""
    unused = norm.running_mean.new_empty(0), norm.running_mean.new_empty(0)
    statistics = norm.running_mean, norm.running_var
    return torch.native_batch_norm(
        features, norm.weight, norm.bias, *statistics, False, 0, norm.eps, out=(features, *unused)
    )[0]


def measure_channels(features: Tensor, mean: Tensor, variance: Tensor) -> None:
    """Fill in each channel's mean and unbiased variance, without normalising the features. MPS lacks it."""
    torch.batch_norm_update_stats(features, mean, variance, momentum=1)


def copy_each(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """In one kernel on a GPU."""
    torch._foreach_copy_(list(targets), list(sources))


def cpu_has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


class HostWaits(TorchDispatchMode):
    """A context that lists the operations which wait for the device, or move data between it and the host."""

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[str] = []

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result = operation(*arguments, **keywords or {})
        is_copy = operation in (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default)
        devices = {leaf.device for leaf in tree_leaves((arguments, result)) if isinstance(leaf, Tensor)}
        is_made_on_host = operation is torch.ops.aten.lift_fresh.default
        if _WAITS.intersection(operation.tags) or is_made_on_host or (is_copy and len(devices) > 1):
            self.operations.append(str(operation))
        return result
