"""A CUDA graph's rules on the CPU: a replay repeats the recorded kernels on the recorded memory, and nothing else."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

WAITS_FOR_THE_DEVICE = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
COMES_FROM_THE_HOST = ("aten.lift_fresh", "aten.rand", "aten.bernoulli")


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if set(function.tags) & set(WAITS_FOR_THE_DEVICE) or str(function).startswith(COMES_FROM_THE_HOST):
            raise RuntimeError(f"{function} is not permitted while a stream is capturing")
        result = function(*arguments, **keywords or {})
        if not function.is_view and torch.Tag.inplace_view not in function.tags:
            # Aliases, whose shapes stay as they are now.
            self.calls.append(
                (function, *tree_map_only(torch.Tensor, torch.detach, (arguments, keywords or {}, result)))
            )
        return result

    @torch.no_grad()
    def replay(self):
        for function, arguments, keywords, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(function(*arguments, **keywords)), strict=True):
                if isinstance(old, torch.Tensor):
                    old.data.copy_(new)


class Recorder:
    """Stands in for the capture of a CUDA graph, and counts."""

    def __init__(self):
        self.captures = self.replays = 0
        self.errors = []

    def __call__(self, function):
        try:
            with Tape() as tape:
                outputs = function()
        except RuntimeError as error:
            self.errors.append(error)
            raise
        self.captures += 1

        def replay():
            self.replays += 1
            tape.replay()

        return outputs, replay
