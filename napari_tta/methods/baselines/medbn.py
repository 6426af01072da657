"""MedBN: Park et al., "MedBN: Robust Test-Time Adaptation against Malicious Test Samples", CVPR 2024."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from napari_tta.methods.base import Batch, UpdateResult
from napari_tta.methods.baselines.norms import NEVER_POOLED, frozen, normalizing_by, require_batch_norms
from napari_tta.methods.baselines.settings import MEDIANS
from napari_tta.methods.baselines.tent import TENT
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import AdamState
from napari_tta.methods.settings import Stage
from napari_tta.models.runtime.network import Overrides
from napari_tta.models.runtime.statistics import MeanAndVariance, blend


class MedBN(TENT):
    """TENT, with each channel centred on its median and scaled by its spread about the median."""

    def notes(self) -> list[str]:
        require_batch_norms(self.network, "MedBN")
        return [NEVER_POOLED, *super().notes()]

    def update(self, state: AdamState, batch: Batch, stage: Stage, draws: Draws) -> tuple[AdamState, UpdateResult]:
        if stage == MEDIANS:
            outcome = self.affine.outcome(state.values)
        else:
            state, outcome = super().update(state, batch, stage, draws)
        added = outcome.rewiring(batch.extents)
        patch = _nested(frozen(self._medians, self.network, batch.images, outcome.weights, added), added)
        return state, replace(outcome, rewiring=lambda extents: patch)

    def logits(self, values: Tensor, batch: Batch) -> Tensor:
        model, medians = self.affine.outcome(values), normalizing_by(self._medians, self.network)
        return self.network.logits(batch.images, model.weights, medians, model.rewiring(batch.extents))

    def _medians(self, name: str, layer: Any, features: Tensor) -> MeanAndVariance:
        values = features.transpose(0, 1).flatten(1)
        median = values.median(dim=1).values
        return blend(layer, (median, (values - median[:, None]).square().mean(dim=1)), self.settings.test_statistics)


def _nested(inner: Overrides, outer: Overrides) -> Overrides:
    """One patch that does what the two do in turn."""

    def both(name: str) -> Any:
        return lambda layer, forward, features: outer[name](layer, lambda x: inner[name](layer, forward, x), features)

    return {**inner, **outer, **{name: both(name) for name in inner.keys() & outer.keys()}}
