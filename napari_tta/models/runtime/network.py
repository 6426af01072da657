"""Run a private copy of a model with any weights and any changes to its layers, leaving nothing behind."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from napari_tta.models.model import Model
from napari_tta.models.runtime.hardware import Hardware
from napari_tta.models.runtime.in_place import normalize_in_place
from napari_tta.models.runtime.outputs import scores_in
from napari_tta.models.runtime.padding import pad_far_edges

Overrides = Mapping[str, Callable[..., Any]]
"""By a module's name, what runs in its place for one pass: `replacement(module, its_forward, *inputs)`."""

_SMALLEST_PROBABILITY = 1e-7


class Network:
    """A private copy of a model on one device, which maps images (batch, channels, *shape) to logits.

    Each pass is given its weights as one flat tensor, so a copy, an optimiser step or a moving average is one
    operation.
    """

    @torch.inference_mode(False)  # Tensors made in a caller's inference mode could never be learned from.
    def __init__(self, model: Model, hardware: Hardware) -> None:
        self.card, self.anatomy, self.hardware = model.card, model.anatomy, hardware
        self.before_pass: Callable[[], None] = lambda: None
        """Called before each pass; it may raise to stop the work."""
        self._module = hardware.prepare(model.module).requires_grad_(False)
        if hardware.device.type == "cpu":
            normalize_in_place(self._module, self.anatomy)
        self._layers = dict(self._module.named_modules())
        self._layout = hardware.layout(self.card.dimensions)
        self._lock = RLock()
        self._parameters = dict(self._module.named_parameters())
        first_names = {id(value): name for name, value in self._parameters.items()}
        # Each layer once: torch would not put back the weights of a layer that it swaps under two names.
        self._places = {
            place: first_names[id(value)]
            for prefix, layer in self._layers.items()
            for place, value in layer.named_parameters(prefix, recurse=False, remove_duplicate=False)
        }
        self.source_weights = torch.cat([self._stored(value).flatten() for value in self._parameters.values()])

    def layer(self, name: str) -> nn.Module:
        return self._layers[name]

    def named(self, weights: Tensor) -> dict[str, Tensor]:
        """Views of a flat tensor of weights, by parameter."""
        parts = weights.split([value.numel() for value in self._parameters.values()])
        return {
            name: part.view(self._stored(value).shape).movedim(-1, 1) if self._is_kernel(value) else part.view_as(value)
            for (name, value), part in zip(self._parameters.items(), parts, strict=True)
        }

    def state_dict(self, weights: Tensor) -> dict[str, Tensor]:
        with self._lock:
            # By identity, because a tied parameter has several keys.
            views = {id(self._parameters[name]): view for name, view in self.named(weights).items()}
            stored = self._module.state_dict(keep_vars=True)
            return {key: views.get(id(value), value) for key, value in stored.items()}

    def logits(self, images: Tensor, weights: Tensor, *patches: Overrides) -> Tensor:
        """Scores for at least two classes, of the images' shape and type. Later patches wrap earlier ones."""
        self.before_pass()
        margins = _margins(images.shape[2:], self.card.patch)
        padded = functional.pad(images, margins) if any(margins) else images
        if padded.shape[2:] != self.card.patch:
            padded = pad_far_edges(padded, self.anatomy.padded_shape(padded.shape[2:]))
        padded = padded.contiguous(memory_format=self._layout)
        with self._lock, self._patched(patches), self.hardware.autocast():
            views = self.named(weights)
            placed = {place: views[name] for place, name in self._places.items()}
            outputs = functional_call(self._module, placed, (padded,), tie_weights=False)
        output = scores_in(outputs, self.anatomy.output_path, padded)
        if any(margins):
            output = functional.pad(output, [-margin for margin in margins])
        output = cropped(output, images.shape[2:]).to(images.dtype, memory_format=torch.contiguous_format)
        are_sigmoids = self.card.classes > self.card.outputs
        if self.card.output_kind == "probabilities":
            smallest = _SMALLEST_PROBABILITY
            output = output.logit(smallest) if are_sigmoids else output.clamp_min(smallest).log()
        return _sigmoids_as_classes(output) if are_sigmoids else output

    def _is_kernel(self, parameter: Tensor) -> bool:
        return self._layout != torch.contiguous_format and parameter.ndim == self.card.dimensions + 2

    def _stored(self, parameter: Tensor) -> Tensor:
        return parameter.movedim(1, -1) if self._is_kernel(parameter) else parameter

    @contextmanager
    def _patched(self, patches: Sequence[Overrides]) -> Iterator[None]:
        originals = {name: self._layers[name].forward for patch in patches for name in patch}
        try:
            for patch in patches:
                for name, replacement in patch.items():
                    layer = self._layers[name]
                    layer.forward = partial(replacement, layer, layer.forward)
            yield
        finally:
            for name, forward in originals.items():
                self._layers[name].forward = forward


def cropped(maps: Tensor, shape: Sequence[int]) -> Tensor:
    """The start of each of the last axes."""
    for axis, length in enumerate(shape, start=-len(shape)):
        maps = maps if maps.shape[axis] == length else maps.narrow(axis, 0, length)
    return maps


def _margins(shape: Sequence[int], patch: tuple[int, ...] | None) -> list[int]:
    """A network with a patch size gets a smaller input in the middle of zeros, as nnU-Net's was trained."""
    missing = [max(0, side - length) for side, length in zip(patch or shape, shape, strict=True)]
    return [margin for total in reversed(missing) for margin in (total // 2, total - total // 2)]


def _sigmoids_as_classes(regions: Tensor) -> Tensor:
    """A pixel's class is the last region that it lies in, or the background. One logit z gives the classes (0, z)."""
    classes = [torch.zeros_like(regions[:, :1])]
    earlier = classes[0]
    for region in regions.split(1, dim=1):
        # A region's odds are against all the classes before it together.
        classes.append(region + earlier)
        if len(classes) <= regions.shape[1]:
            earlier = torch.logaddexp(earlier, classes[-1])
    return torch.cat(classes, dim=1)
