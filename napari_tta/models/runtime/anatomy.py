"""Find a network's parts by watching one forward pass, never by their names."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count, groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from napari_tta.errors import TTAError, explained
from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.input_shape import noise_image, probe_shapes
from napari_tta.models.runtime.outputs import OutputPath, output_at, segmentation_path, tensors_in
from napari_tta.models.runtime.padding import fewest_pixels, padded_shape
from napari_tta.models.runtime.torch_internals import times_changed

CONVOLUTIONS = (nn.Conv2d, nn.Conv3d)
BATCH_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
SAMPLE_NORMS = (nn.InstanceNorm2d, nn.InstanceNorm3d, nn.GroupNorm)
DROPOUTS = (nn.Dropout, nn.Dropout2d, nn.Dropout3d)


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
    """The channels of the output that is the segmentation."""
    output_path: OutputPath
    output_shapes: Mapping[OutputPath, tuple[int, ...]]
    probe_shape: tuple[int, ...]
    """The spatial shape of the input on which the network was watched."""
    fixed_shape: tuple[int, ...] | None
    """The same, if the network takes no other, and the card does not say so."""

    def padded_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return padded_shape(shape, self.stride, self.fewest_pixels)

    def done_by(self, time: int) -> list[ModuleCall]:
        """The outermost calls that have ended by then."""
        done = [call for call in self.calls.values() if call.end <= time]
        return [call for call in done if not any(other.start < call.start < other.end for other in done)]


class _Pass(NamedTuple):
    """One watched forward pass."""

    probe: Tensor
    calls: list[ModuleCall]
    """In the order in which they end."""
    outputs: Any
    values: int
    """How many numbers the innermost modules put out."""


def examine(network: nn.Module, card: ModelCard) -> Anatomy:
    """The network must be on the CPU, in evaluation mode. The card's number of outputs is not used."""
    first = _first_pass(network, card)
    probe, calls = first.probe, first.calls
    path = segmentation_path(network, probe, first.outputs, card.output)
    # A patch may be large, and only a network with linear layers has maps whose channels do not come first.
    is_plain = card.patch and not any(isinstance(layer, nn.Linear) for layer in network.modules())
    second = None if is_plain else _pass_at_another_width(network, probe)
    _check_output_shape(path, first, second)
    fixed_shape = None if card.patch or second else tuple(probe.shape[2:])
    modules = dict(network.named_modules())
    uses = Counter(call.name for call in calls)
    # A map of one pixel comes from global pooling in an attention branch.
    maps = [call for call in calls if math.prod(call.shape) > 1]
    single = {call.name: call for call in maps if uses[call.name] == 1}
    if card.bottleneck not in (None, *single):
        raise TTAError(f"The bottleneck must be a module that gives one feature map, unlike {card.bottleneck!r}.")
    learned = _learned(single.values(), modules)
    if not learned:
        raise TTAError("The network has no layers with weights.")
    if second:
        learned = _following_the_input(learned, second) or learned  # A network may resize its input first.
    output = output_at(first.outputs, path)
    bottleneck = _bottleneck(learned, probe, output) if card.bottleneck is None else single[card.bottleneck]
    dropouts = [call for call in calls if isinstance(layer := modules[call.name], DROPOUTS) and layer.p > 0]
    encoder = [call for call in maps if call.end <= bottleneck.end and _has_three_taps(modules[call.name])]
    level_ends = {call.shape: call.name for call in learned if call.end <= bottleneck.end}
    coarsest = min((call.shape for call in learned), key=math.prod)
    stride = tuple(max(1, round(side / length)) for side, length in zip(probe.shape[2:], coarsest, strict=True))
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
        fewest_pixels=1 if card.patch or fixed_shape else fewest_pixels(network, probe, stride),
        values_per_pixel=first.values / probe[0, 0].numel(),
        outputs=output.shape[1],
        output_path=path,
        output_shapes={key: tuple(part.shape[1:]) for key, part in tensors_in(first.outputs).items()},
        probe_shape=tuple(probe.shape[2:]),
        fixed_shape=fixed_shape,
    )


def kind_of_output(network: nn.Module, card: ModelCard, anatomy: Anatomy) -> dict[str, Any]:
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
        output = output_at(network(noise_image(card.channels, anatomy.probe_shape)), anatomy.output_path)
    if output.min() < 0 or output.max() > 1:
        return {"output_kind": "logits"}
    is_softmax = output.shape[1] == 1 or torch.allclose(output.sum(dim=1), torch.ones(()), atol=1e-3)
    return {"output_kind": "probabilities", "overlapping": not is_softmax}


def _first_pass(network: nn.Module, card: ModelCard) -> _Pass:
    """On the first shape that the network takes."""
    usual, *others = probe_shapes(network, card)
    with explained(f"The network failed on a test input of shape {(1, card.channels, *usual)}"):
        try:
            return _watch(network, noise_image(card.channels, usual))
        except Exception:
            for shape in others:
                with suppress(Exception):
                    return _watch(network, noise_image(card.channels, shape))
            raise


def _pass_at_another_width(network: nn.Module, probe: Tensor) -> _Pass | None:
    """None if the network takes one shape only."""
    for width in (probe.shape[-1] // 2, probe.shape[-1] * 2):
        with suppress(Exception):
            return _watch(network, noise_image(probe.shape[1], (*probe.shape[2:-1], width)))
    return None


def _check_output_shape(path: OutputPath, first: _Pass, second: _Pass | None) -> None:
    """An output may be coarser than the input by a whole factor. One that lacks a margin cannot be stretched."""
    given, output = first.probe.shape, output_at(first.outputs, path).shape
    fits = len(output) == len(given) and min(output) > 0
    if fits:
        factors = [max(1, round(side / length)) for side, length in zip(given[2:], output[2:], strict=True)]
        pairs = [(one.probe.shape[2:], output_at(one.outputs, path).shape[2:]) for one in (first, second) if one]
        fits = all(
            abs(length - side / factor) <= (factor > 1) and length > 1
            for sides, lengths in pairs
            for side, length, factor in zip(sides, lengths, factors, strict=True)
            if side != length
        )
    if not fits:
        raise TTAError(
            f"The network turns an input of shape {tuple(given)} into an output of shape {tuple(output)}, "
            "but a segmentation needs scores that cover the whole input."
        )


def _watch(network: nn.Module, probe: Tensor) -> _Pass:
    clock, values = count(), 0
    starts: list[int] = []
    ended: list[tuple[str, int, int, Tensor, bool, int]] = []

    def enter(module: nn.Module, inputs: Any) -> None:
        starts.append(next(clock))

    def leave(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        nonlocal values
        start, end = starts.pop(), next(clock)
        if isinstance(output, Tensor):
            is_new = all(output is not given for given in inputs)
            values += output.numel() if is_new and end == start + 1 else 0
            if output.ndim == probe.ndim:
                ended.append((name, start, end, output, is_new, times_changed(output)))

    with ExitStack() as hooks, torch.no_grad():
        for name, module in network.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(enter))
            hooks.enter_context(module.register_forward_hook(partial(leave, name)))
        outputs = network(probe)
    calls = [
        ModuleCall(name, start, end, tensor.shape[1], tuple(tensor.shape[2:]), is_new, times_changed(tensor) != version)
        for name, start, end, tensor, is_new, version in ended
    ]
    return _Pass(probe, calls, outputs, values)


def _following_the_input(calls: Iterable[ModuleCall], second: _Pass) -> list[ModuleCall]:
    """Those whose last axis alone follows the input's width, unlike pooling pyramids and maps with channels last."""
    others = {call.name: (call.channels, *call.shape) for call in second.calls}
    return [
        call
        for call in calls
        if (other := others.get(call.name)) and other[:-1] == (call.channels, *call.shape[:-1])
        if other[-1] != call.shape[-1]
    ]


def _learned(calls: Iterable[ModuleCall], modules: Mapping[str, nn.Module]) -> list[ModuleCall]:
    return [call for call in calls if next(modules[call.name].parameters(), None) is not None]


def _bottleneck(learned: list[ModuleCall], probe: Tensor, output: Tensor) -> ModuleCall:
    """The last call of a stretch at the coarsest resolution: of several, the first with the widest maps."""
    # Attention shrinks its keys and its one-channel gates on the side, so these may reach that resolution too.
    features = [call for call in learned if call.channels > 1] or learned
    coarsest = min((call.shape for call in features), key=math.prod)
    stretches = [list(calls) for shape, calls in groupby(learned, lambda call: call.shape) if shape == coarsest]
    stretch = max(stretches, key=lambda calls: max(call.channels for call in calls))
    if coarsest == probe.shape[2:]:  # A network that never downsamples: its middle stands in.
        return stretch[(len(stretch) - 1) // 2]
    if stretch[-1].channels == output.shape[1] or stretch[-1] is learned[-1]:
        # The scores are made at this resolution, as in DeepLab. The encoder ends with its widest map.
        return max(reversed(stretch), key=lambda call: call.channels)
    return stretch[-1]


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
