"""DomainAdaptor: Zhang et al., "DomainAdaptor: A Novel Approach to Test-time Adaptation", ICCV 2023, with GEM-T."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from napari_tta.methods.base import Batch, Method, UpdateResult
from napari_tta.methods.baselines.affine import Affine
from napari_tta.methods.baselines.norms import moments_of, normalizing_by, require_batch_norms
from napari_tta.methods.baselines.probabilities import pixel_entropy
from napari_tta.methods.baselines.settings import DomainAdaptorSettings
from napari_tta.methods.draws import Draws
from napari_tta.methods.settings import Stage
from napari_tta.models.runtime.statistics import MeanAndVariance, blend

_LEAST_TEMPERATURE = 1e-6


class DomainAdaptor(Method[DomainAdaptorSettings]):
    """Each layer mixes its statistics by how far the batch lies from the source; then a tempered entropy is lowered.

    The state is what this image's updates have added to the scales and shifts.
    """

    @cached_property
    def affine(self) -> Affine:
        return Affine(self.network)

    def notes(self) -> list[str]:
        require_batch_norms(self.network, "DomainAdaptor")
        return self.affine.notes()

    def begin(self, carried: None) -> Tensor:
        return torch.zeros_like(self.affine.source)

    def update(self, state: Tensor, batch: Batch, stage: Stage, draws: Draws) -> tuple[Tensor, UpdateResult]:
        folded = self._folded(batch)
        tracked = (folded + state).requires_grad_()
        logits = self.affine.logits(tracked, batch)
        temperature = (2 * logits.detach().std(dim=1, keepdim=True)).clamp_min(_LEAST_TEMPERATURE)
        centred = logits - logits.detach().mean(dim=1, keepdim=True)
        loss = (temperature[:, 0].square() * pixel_entropy(centred / temperature)).mean()
        state = state - self.settings.learning_rate * torch.autograd.grad(loss, tracked)[0]
        return state, self.affine.outcome(folded + state, loss)

    @torch.no_grad()
    def _folded(self, batch: Batch) -> Tensor:
        """Scales and shifts with which the test statistics give what the mixed ones would."""
        values = self.affine.source.clone()
        source, folded = self.affine.named(self.affine.source), self.affine.named(values)

        def mix(name: str, layer: Any, features: Tensor) -> MeanAndVariance:
            test = blend(layer, moments_of(features, unbiased=False), self.settings.test_statistics)
            mean, variance = blend(layer, test, 1 - _source_share(layer, features))
            scale = source[f"{name}.weight"] * (variance + layer.eps).rsqrt()
            folded[f"{name}.weight"].copy_(scale * (test[1] + layer.eps).sqrt())
            folded[f"{name}.bias"].copy_(source[f"{name}.bias"] + scale * (test[0] - mean))
            return mean, variance

        self.network.logits(batch.images, self.network.source_weights, normalizing_by(mix, self.network))
        return values


def _source_share(layer: Any, features: Tensor) -> float:
    """From 0.5, for one image or identical ones, towards 1 as the images differ more than the domains do."""
    source, whole = (layer.running_mean, layer.running_var), moments_of(features, unbiased=True)
    images = [moments_of(image, unbiased=True) for image in features.split(1)]
    gap = _distance(source, whole)
    totals = gap + torch.stack([_distance(image, source) + _distance(image, whole) for image in images])
    return float(1 - torch.where(totals > 0, gap / totals, 0.5).mean())


def _distance(one: MeanAndVariance, other: MeanAndVariance) -> Tensor:
    return ((one[0] - other[0]).square() + (one[1].sqrt() - other[1].sqrt()).square()).mean()
