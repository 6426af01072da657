"""Which of a network's outputs is the segmentation."""

import math
import re
from collections.abc import Mapping
from functools import reduce
from operator import getitem
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from napari_tta.errors import TTAError

OutputPath = tuple[int | str, ...]
"""The indices and keys that lead to one tensor within what a network returns; none if that is the tensor."""

_MAIN_NAME = re.compile(r"(^|_)(out(put)?s?|logits?|seg\w*|masks?|main|final|pred\w*)$", re.IGNORECASE)
_SIDE_NAME = re.compile(r"aux|side|coarse|deep|edge|bound|feat", re.IGNORECASE)


def output_at(outputs: Any, path: OutputPath) -> Tensor:
    return reduce(getitem, path, outputs)


def scores_in(outputs: Any, path: OutputPath, images: Tensor) -> Tensor:
    """The output of the network for these images, at their size. A coarser one is interpolated, as SegFormer's is."""
    scores = output_at(outputs, path)
    if scores.shape[2:] == images.shape[2:]:
        return scores
    mode = "bilinear" if images.ndim == 4 else "trilinear"
    return functional.interpolate(scores.to(images.dtype), images.shape[2:], mode=mode)


def tensors_in(outputs: Any) -> dict[OutputPath, Tensor]:
    """Through any nesting of tuples, lists and mappings."""
    if isinstance(outputs, Tensor):
        return {(): outputs}
    parts = enumerate(outputs) if isinstance(outputs, list | tuple) else ()
    items = outputs.items() if isinstance(outputs, Mapping) else parts
    return {(key, *path): tensor for key, part in items for path, tensor in tensors_in(part).items()}


def segmentation_path(network: nn.Module, probe: Tensor, outputs: Any, choice: int | str | None) -> OutputPath:
    """Within the chosen output, or else among all: the map that is named as the main one, the largest, the deepest."""
    tensors = tensors_in(outputs)
    if choice is not None:
        keys = list(dict.fromkeys(path[0] if path else 0 for path in tensors))
        key = keys[choice] if isinstance(choice, int) and -len(keys) <= choice < 0 else choice
        if key not in keys:
            raise TTAError(f"The network has no output {choice!r}: choose from {', '.join(map(repr, keys))}.")
        tensors = {path: tensor for path, tensor in tensors.items() if path[:1] in ((key,), ())}
    if not tensors:
        raise TTAError(f"The network returns a {type(outputs).__name__}, and no tensor, tuple, list or dict.")

    def rank(path: OutputPath) -> tuple:
        tensor, name = tensors[path], "_".join(key for key in path if isinstance(key, str))
        is_main = bool(_MAIN_NAME.search(name)) - 2 * bool(_SIDE_NAME.search(name))
        return tensor.ndim == probe.ndim, is_main, math.prod(tensor.shape[2:])

    best = max(map(rank, tensors))
    paths = [path for path in tensors if rank(path) == best]
    if len(paths) == 1:
        return paths[0]
    used = _weights_behind(network, probe, paths)
    # Features on the way to another output have no weights of their own, unlike the heads of deep supervision.
    heads = [path for path in paths if not any(used[path] < other for other in used.values())]
    alike = [path for path in heads if tensors[path].shape == tensors[heads[0]].shape]
    return max(alike, key=lambda path: len(used[path]))


@torch.enable_grad()
def _weights_behind(network: nn.Module, probe: Tensor, paths: list[OutputPath]) -> dict[OutputPath, set[Any]]:
    """For each output, the leaves of its autograd graph: one for each parameter that it depends on."""
    tracked = {name: value.detach().requires_grad_() for name, value in network.named_parameters()}
    outputs, leaves = functional_call(network, tracked, (probe,)), {}
    for path in paths:
        seen: set[Any] = set()
        nodes = {output_at(outputs, path).grad_fn}
        while nodes := nodes - seen - {None}:
            seen |= nodes
            nodes = {earlier for node in nodes if node for earlier, _ in node.next_functions}
        leaves[path] = {node for node in seen if not node.next_functions}
    return leaves
