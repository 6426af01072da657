"""Find out whether work can be captured without trying: a failed capture leaves torch's CUDA allocator broken."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def obstacles_to_capture(work: Callable[[], Any]) -> list[str]:
    """Do the work, and name its operations that wait for the device or move data between it and the host."""
    with _Watch() as watch:
        work()
    return watch.obstacles


class _Watch(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.obstacles: list[str] = []

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result = operation(*arguments, **keywords or {})
        is_copy = operation in (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default)
        devices = {leaf.device for leaf in tree_leaves((arguments, result)) if isinstance(leaf, torch.Tensor)}
        is_made_on_host = operation is torch.ops.aten.lift_fresh.default
        if _WAITS.intersection(operation.tags) or is_made_on_host or (is_copy and len(devices) > 1):
            self.obstacles.append(str(operation))
        return result
