"""VPTTA: Chen et al., "Each Test Image Deserves A Specific Prompt", CVPR 2024."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from napari_tta.methods.base import Batch, Method, UpdateResult
from napari_tta.methods.baselines.norms import NEVER_POOLED, frozen, moments_of, normalizing_by, require_batch_norms
from napari_tta.methods.baselines.settings import VPTTASettings
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import AdamState
from napari_tta.methods.settings import Stage
from napari_tta.models.runtime.network import Overrides
from napari_tta.models.runtime.statistics import MeanAndVariance, blend

_SIMILARITY_TEMPERATURE = 0.2


@dataclass(frozen=True)
class State:
    """VPTTA's prompt for this image, (channels, *lowest frequencies), and its memory of earlier prompts."""

    images: int = 1
    """In the stream, with this one."""
    memory: tuple[tuple[Tensor, Tensor], ...] = ()
    """The keys and final prompts of the latest images."""
    prompt: AdamState | None = None
    key: Tensor | None = None
    """This image's low-frequency amplitudes, once its first batch has been seen."""


class VPTTA(Method[VPTTASettings]):
    """The network stays as it is. A prompt scales the input's lowest frequencies towards the source's statistics."""

    def notes(self) -> list[str]:
        require_batch_norms(self.network, "VPTTA")
        return [NEVER_POOLED]

    def begin(self, carried: State | None) -> State:
        if carried is None or carried.key is None or carried.prompt is None:
            return carried or State()
        memory = (*carried.memory, (carried.key, carried.prompt.values))[-self.settings.memory_size :]
        return State(carried.images + 1, memory, carried.prompt)

    def update(self, state: State, batch: Batch, stage: Stage, draws: Draws) -> tuple[State, UpdateResult]:
        network, weights, settings = self.network, self.network.source_weights, self.settings
        state = self._started(state, batch.images) if state.key is None else state
        assert state.prompt is not None
        share = settings.test_statistics / (1 + math.sqrt(state.images) / settings.warm_up)
        gaps = []

        def warm_up(name: str, layer: Any, features: Tensor) -> MeanAndVariance:
            mean, variance = moments_of(features, unbiased=True)
            mixed = blend(layer, (mean.detach(), variance.detach()), share)
            spreads = (mixed[1] + layer.eps).sqrt() - (variance + layer.eps).sqrt()
            gaps.append(((mixed[0] - mean).abs() + spreads.abs()).mean())
            return mixed

        tracked = state.prompt.tracked()
        network.logits(batch.images, weights, normalizing_by(warm_up, network), _prompting(tracked))
        loss = torch.stack(gaps).mean()
        prompt = state.prompt.stepped(loss, tracked, settings.learning_rate, beta2=0.99)
        prompting = _prompting(prompt.values)
        patch = {**frozen(warm_up, network, batch.images, weights, prompting), **prompting}
        return replace(state, prompt=prompt), UpdateResult(weights, lambda extents: patch, loss.detach())

    def _started(self, state: State, images: Tensor) -> State:
        """With the prompt of the most similar earlier images, or with none while there are too few of this size."""
        sides = [max(1, math.floor(self.settings.prompt_share * length)) for length in images.shape[2:]]
        key = _spectrum(images)[_lowest(sides)].abs().mean(dim=0)
        prompt, known = torch.ones_like(key), [pair for pair in state.memory if pair[0].shape == key.shape]
        if len(known) >= self.settings.neighbours:
            keys, prompts = (torch.stack(parts) for parts in zip(*known, strict=True))
            nearest = functional.cosine_similarity(keys.flatten(1), key.flatten()[None]).topk(self.settings.neighbours)
            shares = (nearest.values / _SIMILARITY_TEMPERATURE).softmax(dim=0)
            prompt = torch.tensordot(shares, prompts[nearest.indices], dims=1)
        # Adam's moments carry over from image to image.
        learner = state.prompt if state.prompt and state.prompt.values.shape == key.shape else AdamState.of(prompt)
        return replace(state, prompt=replace(learner, values=prompt), key=key)


def _prompting(prompt: Tensor) -> Overrides:
    """A patch of the whole network, named "", so that every pass sees the prompt, also those that score quality."""
    return {"": partial(_prompted, prompt)}


def _prompted(prompt: Tensor, network: Any, forward: Any, images: Tensor) -> Any:
    gains = torch.ones_like(images[0])
    gains[_lowest(list(prompt.shape[1:]))] = prompt
    return forward(torch.fft.ifftn(_spectrum(images) * gains, dim=tuple(range(2, images.ndim))).real)


def _spectrum(images: Tensor) -> Tensor:
    return torch.fft.fftn(images, dim=tuple(range(2, images.ndim)))


def _lowest(sides: list[int]) -> tuple[Any, ...]:
    """The index of a block around the zero frequency. Negative frequencies lie at the far end."""
    return ..., *torch.meshgrid([torch.arange(side) - side // 2 for side in sides], indexing="ij")
