"""InTEnt: Dong et al., "Medical Image Segmentation with InTEnt", CVPR Workshops 2024."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from napari_tta.methods.base import Batch, Method, UpdateResult
from napari_tta.methods.baselines.norms import moments_of, require_batch_norms
from napari_tta.methods.baselines.probabilities import as_logits, pixel_entropy
from napari_tta.methods.baselines.settings import InTEntSettings
from napari_tta.methods.draws import Draws
from napari_tta.methods.learning import hard_classes, pixel_sum
from napari_tta.methods.settings import Stage
from napari_tta.models.runtime.network import Overrides
from napari_tta.models.runtime.statistics import Moments, fixed_statistics


class InTEnt(Method[InTEntSettings]):
    """No training: predictions with several mixes of statistics, of which the surer ones count more."""

    def notes(self) -> list[str]:
        require_batch_norms(self.network, "InTEnt")
        return []

    def update(self, state: None, batch: Batch, stage: Stage, draws: Draws) -> tuple[None, UpdateResult]:
        return None, UpdateResult(self.network.source_weights, predict=self._predict)

    def _predict(self, batch: Batch) -> Tensor:
        network, weights, mixes = self.network, self.network.source_weights, self.settings.mixes
        statistics = batch.statistics(weights)
        moments = self._test_moments(batch, statistics)
        logits = [
            network.logits(batch.images, weights, {**statistics, **fixed_statistics(moments, mix / (mixes - 1))})
            for mix in range(mixes)
        ]
        entropies = torch.stack([_balanced_entropy(one) for one in logits])
        lowest, highest = entropies.aminmax(dim=0)
        shares = ((highest - entropies) / (highest - lowest)).nan_to_num(0).softmax(dim=0)
        return as_logits(torch.einsum("mb,mb...->b...", shares, torch.stack(logits).softmax(dim=2)))

    def _test_moments(self, batch: Batch, statistics: Overrides) -> Moments:
        """What PTBN normalises with. Beneath its patch, a layer holds statistics unless it is to measure its input."""
        moments: Moments = {}

        def note(name: str, layer: Any, forward: Any, features: Tensor) -> Tensor:
            measures = layer.running_mean is None
            moments[name] = moments_of(features, unbiased=True) if measures else (layer.running_mean, layer.running_var)
            return forward(features)

        watch = {name: partial(note, name) for name in self.network.anatomy.batch_norms}
        self.network.logits(batch.images, self.network.source_weights, watch, statistics)
        return moments


def _balanced_entropy(logits: Tensor) -> Tensor:
    """For each image, the mean over its predicted classes of the mean entropy within each."""
    classes = hard_classes(logits)
    members = torch.stack([classes == index for index in range(logits.shape[1])], dim=1)
    return (pixel_sum(members * pixel_entropy(logits)[:, None]) / pixel_sum(members)).nanmean(dim=1)
