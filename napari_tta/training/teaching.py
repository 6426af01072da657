"""Teach a network on marked images: a short training on crops, with the norm layers' statistics held still."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tta.errors import TTAError
from napari_tta.models.runtime.network import Network, Overrides
from napari_tta.models.runtime.statistics import (
    MeanAndVariance,
    Moments,
    blend,
    detached_moments,
    fixed_statistics,
)
from napari_tta.models.runtime.torch_internals import with_tensors
from napari_tta.training.like_errors import with_like_errors
from napari_tta.training.loop import Batch, updates
from napari_tta.training.marked import MarkedImage, crop_batches, varied
from napari_tta.training.teaching_recipe import HELD, TeachingRecipe

_SCORED_SIDE = {2: 384, 3: 64}

Progress = Callable[[int, int], None]
"""Told how many updates are done and how many there are, before each. It may raise Stopped."""


class Taught(NamedTuple):
    """A network's flat weights after teaching, and what its norm layers then measure on the marked images."""

    weights: Tensor
    moments: Moments


class _Pupil(nn.Module):
    """A network as a module whose one parameter is its flat weights: (crops, channels, *shape) to logits."""

    def __init__(self, network: Network, weights: Tensor, norms: Overrides) -> None:
        super().__init__()
        self.network, self.norms, self.weights = network, norms, nn.Parameter(weights.detach().clone())

    def forward(self, images: Tensor) -> Tensor:
        logits = self.network.logits(images, self.weights, self.norms)
        return logits.diff(dim=1) if logits.shape[1] == 2 else logits

    @torch.no_grad()
    def foreground_scores(self, sample: Tensor, wanted: np.ndarray) -> np.ndarray:
        """Of (channels, *shape): by how much the best class beats the background, in tiles with a wanted pixel."""
        card, scores = self.network.card, np.full(wanted.shape, -np.inf, np.float32)
        tile = card.patch or (_SCORED_SIDE[card.dimensions],) * card.dimensions
        for corner in product(*map(range, [0] * len(tile), wanted.shape, tile)):
            box = tuple(slice(start, start + side) for start, side in zip(corner, tile, strict=True))
            if wanted[box].any():
                pixels = sample[(None, slice(None), *box)].to(self.weights.device)
                logits = self.network.logits(pixels, self.weights, self.norms)[0]
                scores[box] = (logits[1:].amax(dim=0) - logits[0]).cpu().numpy()
        return scores


@torch.inference_mode(False)
@torch.enable_grad()
def teach_weights(
    network: Network,
    weights: Tensor,
    images: Sequence[MarkedImage],
    recipe: TeachingRecipe,
    *,
    share: float,
    final_share: float,
    seed: int,
    progress: Progress | None = None,
) -> Taught:
    """`weights` suit batch norms with that `share` of the images' statistics, and the result suits `final_share`."""
    device, generator = network.hardware.device, np.random.default_rng(seed)
    references = [one.reference.to(device) for one in images]
    before = _pooled([one.moments for one in images])
    pupil = _Pupil(network, weights, _still_norms(network, before, share))
    shape, turns = _suitable_crops(pupil, images, recipe, seed)
    optimizer = torch.optim.Adam(pupil.parameters(), recipe.learning_rate, betas=(0.9, 0.99), fused=True)

    def batches() -> Iterator[Batch]:
        first = round(recipe.firm_share * recipe.updates)
        yield from islice(crop_batches(images, shape, recipe, generator), first)
        judged, false_share = with_like_errors(images, pupil.foreground_scores, recipe)
        yield from crop_batches(judged, shape, recipe.loosened(false_share), generator)

    varied_batches = (varied(one, recipe, generator, turns=turns) for one in batches())
    losses = updates(pupil, varied_batches, optimizer, network.hardware)
    for done in range(recipe.updates):
        if progress:
            progress(done, recipe.updates)
        optimizer.param_groups[0]["lr"] = recipe.learning_rate * min(1, 2 * (1 - done / recipe.updates))
        if not math.isfinite(next(losses)):
            raise TTAError("Teaching diverged: check the model's normalisation.")
    return _rebased(pupil, references, before, share, final_share)


@torch.no_grad()
def _suitable_crops(
    pupil: _Pupil, images: Sequence[MarkedImage], recipe: TeachingRecipe, seed: int
) -> tuple[tuple[int, ...], bool]:
    """The shape of the smallest crop that gives the network enough context, and whether the network bears turning."""
    network = pupil.network
    longest = np.max([one.marks.shape[1:] for one in images], axis=0)
    sides = recipe.sides[network.card.dimensions]
    *smaller, largest = dict.fromkeys(
        network.card.patch or network.anatomy.padded_shape(longest.clip(max=side).tolist()) for side in sides
    )

    def classes_of(crops: Tensor) -> Tensor:
        logits = network.logits(crops.to(network.hardware.device), pupil.weights, pupil.norms)
        return logits.max(dim=1, keepdim=True).indices.cpu()

    crops = next(crop_batches(images, largest, replace(recipe, crop_kinds=(HELD,)), np.random.default_rng(seed))).images
    found, quarters = classes_of(crops), 1 if largest[-1] == largest[-2] else 2
    turned = classes_of(crops.rot90(quarters, (-2, -1))).rot90(-quarters, (-2, -1))
    suitable = (
        shape
        for shape in smaller
        if _agreement(_tiles(found, shape), classes_of(_tiles(crops, shape))) >= recipe.least_cropped_agreement
    )
    return next(suitable, largest), _agreement(found, turned) >= recipe.least_turned_agreement


def _tiles(crops: Tensor, shape: tuple[int, ...]) -> Tensor:
    for axis, side in enumerate(shape, start=2):
        crops = torch.cat(crops.split(side, axis)[: crops.shape[axis] // side])
    return crops


def _agreement(first: Tensor, second: Tensor) -> float:
    """Dice of the foreground, in which a pixel counts only with the right class."""
    total = int(first.count_nonzero() + second.count_nonzero())
    return 2 * int(first[first == second].count_nonzero()) / total if total else 1.0


def _still_norms(network: Network, moments: Moments, share: float) -> Overrides:
    """Norms that keep the whole images' statistics, which are not those of crops around marks.

    A norm without a scale and a shift could not be rebased, so its gradient allows for being measured again.
    """

    def normalize(name: str, layer: Any, forward: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
        mean, variance = _in_use(layer, moments[name], share)
        if name in network.anatomy.sample_norms:
            return functional.batch_norm(features, mean, variance, layer.weight, layer.bias, eps=layer.eps)
        with with_tensors(layer, {"running_mean": mean, "running_var": variance}):
            return forward(features)

    still = {name: partial(normalize, name) for name in moments if _is_affine(network.layer(name))}
    return {**fixed_statistics(moments, share), **still}


@torch.no_grad()
def _rebased(pupil: _Pupil, references: list[Tensor], before: Moments, share: float, final_share: float) -> Taught:
    """Change each norm's scale and shift so that, with statistics measured anew, it does just what it was taught."""
    network, weights = pupil.network, pupil.weights.detach()
    names = [*dict.fromkeys([*before, *(network.anatomy.batch_norms if final_share else ())])]
    each: list[Moments] = []

    def measure(name: str, layer: nn.Module, forward: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
        each[-1][name] = detached_moments(layer, features)
        return forward(features)

    for reference in references if names else ():
        each.append({})
        network.logits(reference, weights, pupil.norms, {name: partial(measure, name) for name in names})
    after, parameters = _pooled(each), network.named(weights)
    for name, measured in after.items():
        layer: Any = network.layer(name)
        if f"{name}.weight" in parameters and f"{name}.bias" in parameters:
            old_mean, old_variance = _in_use(layer, before.get(name, measured), share)
            mean, variance = _in_use(layer, measured, final_share)
            slope = parameters[f"{name}.weight"] * (old_variance + layer.eps).rsqrt()
            parameters[f"{name}.bias"].add_(slope * (mean - old_mean))
            parameters[f"{name}.weight"].copy_(slope * (variance + layer.eps).sqrt())
    return Taught(weights, after)


def _in_use(layer: nn.Module, measured: MeanAndVariance, share: float) -> MeanAndVariance:
    return measured if getattr(layer, "running_mean", None) is None else blend(layer, measured, share)


def _is_affine(layer: Any) -> bool:
    return layer.weight is not None and layer.bias is not None


def _pooled(each: Sequence[Moments]) -> Moments:
    """The moments of several images together."""
    pooled = {}
    for name in each[0] if each else ():
        means, variances = (torch.stack(values) for values in zip(*(one[name] for one in each), strict=True))
        pooled[name] = means.mean(dim=0), variances.mean(dim=0) + means.var(dim=0, correction=0)
    return pooled
