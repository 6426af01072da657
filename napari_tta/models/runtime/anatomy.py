"""Find a network's parts by watching one forward pass, never by their names."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from napari_tta.errors import TTAError, explained
from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.padding import fewest_pixels, padded_shape
from napari_tta.models.runtime.torch_internals import times_changed

CONVOLUTIONS = (nn.Conv2d, nn.Conv3d)
BATCH_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
SAMPLE_NORMS = (nn.InstanceNorm2d, nn.InstanceNorm3d, nn.GroupNorm)
DROPOUTS = (nn.Dropout, nn.Dropout2d, nn.Dropout3d)
_PROBE_SIDE = {2: 256, 3: 64}


@dataclass(frozen=True)
class ModuleCall:
    """One call of a module that returned a feature map. `start` and `end` count the events of the watched pass."""

    name: str
    start: int
    end: int
    channels: int
    shape: tuple[int, ...]
    """The map's spatial shape."""
    is_new: bool
    """Whether the map is another tensor than the input."""
    overwritten: bool
    """Whether a later operation changed the map in place."""


@dataclass(frozen=True)
class Anatomy:
    """The parts of a network that the methods work on, by module name, and the input shapes that it takes."""

    calls: Mapping[str, ModuleCall]
    """By name, the calls of the modules that run exactly once."""
    bottleneck: str
    encoder_convolutions: tuple[str, ...]
    """The encoder's 3×3, 1×3×3 and 3×3×3 convolutions, in order of use."""
    encoder_levels: tuple[str, ...]
    """The module that ends each resolution on the way down; the last is the bottleneck."""
    batch_norms: tuple[str, ...]
    """The batch norms that have stored statistics."""
    sample_norms: tuple[str, ...]
    """Norms that always measure their input: instance and group norms, and batch norms that store nothing."""
    dropouts: tuple[str, ...]
    """The dropout layers whose rate is above zero."""
    first_dropout_time: int
    """When the first of them starts or, without any, when the bottleneck ends."""
    stride: tuple[int, ...]
    """How many input pixels make one pixel of the coarsest map, along each axis."""
    fewest_pixels: int
    """The fewest pixels along an axis of the coarsest map with which the network runs."""
    values_per_pixel: float
    """How many numbers all layers put out for each pixel of the input, from which memory is estimated."""
    outputs: int
    output_shapes: Mapping[int | str, tuple[int, ...]]

    def padded_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return padded_shape(shape, self.stride, self.fewest_pixels)

    def done_by(self, time: int) -> list[ModuleCall]:
        """The outermost calls that have ended by then."""
        done = [call for call in self.calls.values() if call.end <= time]
        return [call for call in done if not any(other.start < call.start < other.end for other in done)]


def main_output(output: Any, choice: int | str | None = None) -> Tensor:
    """Of several outputs the chosen one, or else the first of those with the most pixels."""
    parts = _outputs(output)
    if choice is None:
        return max(parts.values(), key=lambda part: math.prod(part.shape[2:]))
    if isinstance(choice, int) and -len(parts) <= choice < 0:
        return list(parts.values())[choice]
    if choice not in parts:
        raise TTAError(f"The network has no output {choice!r}: choose from {', '.join(map(repr, parts))}.")
    return parts[choice]


def _outputs(output: Any) -> dict[int | str, Tensor]:
    if isinstance(output, Tensor):
        return {0: output}
    parts = output.items() if isinstance(output, Mapping) else enumerate(output)
    return {key: main_output(part) for key, part in parts if isinstance(part, Tensor | Mapping | list | tuple)}


def examine(network: nn.Module, card: ModelCard) -> Anatomy:
    """The network must be on the CPU, in evaluation mode. The card's number of outputs is not used."""
    probe = _probe(card)
    with explained(f"The network failed on a test input of shape {tuple(probe.shape)}"):
        calls, outputs = _watch(network, probe)
        output = main_output(outputs, card.output)
    if output.shape[2:] != probe.shape[2:]:
        raise TTAError(
            f"The network turns an input of shape {tuple(probe.shape)} into an output of shape "
            f"{tuple(output.shape)}, but a segmentation needs one score for each pixel."
        )
    modules = dict(network.named_modules())
    uses = Counter(call.name for call in calls)
    # A map of one pixel comes from global pooling in an attention branch.
    maps = [call for call in calls if math.prod(call.shape) > 1]
    single = {call.name: call for call in maps if uses[call.name] == 1}
    if card.bottleneck not in (None, *single):
        raise TTAError(f"The bottleneck must be a module that gives one feature map, unlike {card.bottleneck!r}.")
    coarsest = _bottleneck(list(single.values()), modules)
    bottleneck = coarsest if card.bottleneck is None else single[card.bottleneck]
    dropouts = [call for call in calls if isinstance(layer := modules[call.name], DROPOUTS) and layer.p > 0]
    leaves = [call for call in maps if call.end == call.start + 1 and call.is_new]
    encoder = [call for call in maps if call.end <= bottleneck.end and _has_three_taps(modules[call.name])]
    level_ends = {call.shape: call.name for call in _learned(single.values(), modules) if call.end <= bottleneck.end}
    stride = tuple(max(1, round(side / length)) for side, length in zip(probe.shape[2:], coarsest.shape, strict=True))
    return Anatomy(
        calls=single,
        bottleneck=bottleneck.name,
        encoder_convolutions=_names(encoder),
        encoder_levels=tuple(level_ends.values()),
        batch_norms=_names([call for call in maps if _stores_statistics(modules[call.name])]),
        sample_norms=_names([call for call in maps if _measures_statistics(modules[call.name])]),
        dropouts=_names(dropouts),
        first_dropout_time=dropouts[0].start if dropouts else bottleneck.end,
        stride=stride,
        fewest_pixels=1 if card.patch else fewest_pixels(network, probe, stride),
        values_per_pixel=sum(call.channels * math.prod(call.shape) for call in leaves) / probe[0, 0].numel(),
        outputs=output.shape[1],
        output_shapes={key: tuple(part.shape[1:]) for key, part in _outputs(outputs).items()},
    )


def kind_of_output(network: nn.Module, card: ModelCard) -> dict[str, Any]:
    """The card's `output_kind` and `overlapping`.

    Logits may lie between 0 and 1 by chance, so every layer with weights is made to put out large random values.
    """
    noise = torch.Generator().manual_seed(0)

    def large_noise(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return 30 * torch.randn(output.shape, generator=noise)

    kinds = (*CONVOLUTIONS, nn.ConvTranspose2d, nn.ConvTranspose3d, nn.Linear)
    with ExitStack() as hooks, torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, kinds):
                hooks.enter_context(layer.register_forward_hook(large_noise))
        output = main_output(network(_probe(card)), card.output)
    if output.min() < 0 or output.max() > 1:
        return {"output_kind": "logits"}
    is_softmax = output.shape[1] == 1 or torch.allclose(output.sum(dim=1), torch.ones(()), atol=1e-3)
    return {"output_kind": "probabilities", "overlapping": not is_softmax}


def _probe(card: ModelCard) -> Tensor:
    shape = card.patch or [_PROBE_SIDE[card.dimensions]] * card.dimensions
    return torch.rand(1, card.channels, *shape, generator=torch.Generator().manual_seed(0))


def _watch(network: nn.Module, probe: Tensor) -> tuple[list[ModuleCall], Any]:
    """The calls in the order in which they end, and the network's output."""
    clock = count()
    starts: list[int] = []
    ended: list[tuple[str, int, int, Tensor, bool, int]] = []

    def leave(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        start = starts.pop()
        if isinstance(output, Tensor) and output.ndim == probe.ndim:
            is_new = all(output is not given for given in inputs)
            ended.append((name, start, next(clock), output, is_new, times_changed(output)))

    with ExitStack() as hooks, torch.no_grad():
        for name, module in network.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda *_: starts.append(next(clock))))
            hooks.enter_context(module.register_forward_hook(partial(leave, name)))
        output = network(probe)
    calls = [
        ModuleCall(name, start, end, tensor.shape[1], tuple(tensor.shape[2:]), is_new, times_changed(tensor) != version)
        for name, start, end, tensor, is_new, version in ended
    ]
    return calls, output


def _learned(calls: Iterable[ModuleCall], modules: Mapping[str, nn.Module]) -> list[ModuleCall]:
    return [call for call in calls if next(modules[call.name].parameters(), None) is not None]


def _bottleneck(calls: list[ModuleCall], modules: Mapping[str, nn.Module]) -> ModuleCall:
    """The last call of the first stretch at the coarsest resolution."""
    learned = _learned(calls, modules)
    if not learned:
        raise TTAError("The network has no layers with weights.")
    coarsest = min(learned, key=lambda call: math.prod(call.shape))
    stretch = []
    for call in learned[learned.index(coarsest) :]:
        if call.shape != coarsest.shape:
            break
        stretch.append(call)
    # A network that never downsamples is one stretch, which ends in the logits: its middle stands in.
    return stretch[-1] if stretch[-1] is not learned[-1] else stretch[(len(stretch) - 1) // 2]


def _is_plain(module: nn.Module, kinds: tuple[type[nn.Module], ...]) -> bool:
    """A subclass with a forward of its own may do anything, so its arithmetic cannot be replaced."""
    return any(isinstance(module, kind) and type(module).forward is kind.forward for kind in kinds)


def _has_three_taps(module: Any) -> bool:
    return _is_plain(module, CONVOLUTIONS) and set(module.kernel_size) <= {1, 3} and module.kernel_size.count(3) >= 2


def _stores_statistics(module: nn.Module) -> bool:
    return isinstance(module, BATCH_NORMS) and module.running_mean is not None


def _measures_statistics(module: nn.Module) -> bool:
    return _is_plain(module, BATCH_NORMS + SAMPLE_NORMS) and getattr(module, "running_mean", None) is None


def _names(calls: list[ModuleCall]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(call.name for call in calls))
