"""One pass of the source model over a probe, and how well that way of feeding seems to suit it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_tta.calibration import tuning
from napari_tta.models.runtime.network import Network
from napari_tta.models.runtime.statistics import detached_moments, fixed_statistics


@dataclass(frozen=True, eq=False)
class Trial:
    """The source model's masks of a batch, with two signs of their quality."""

    masks: np.ndarray
    """Classes, as (images, *shape)."""
    confidence: float
    """The mean probability of the chosen class, over the foreground or, if that is lower, the background."""
    strangeness: float
    """How far the batch norms' inputs are from the training data's: the mean absolute log ratio of variances."""

    @property
    def score(self) -> float:
        return self.confidence - tuning.STRANGENESS_WEIGHT * self.strangeness


@torch.no_grad()
def run_trial(network: Network, images: Tensor, share: float) -> Trial:
    """`share` is the part of the batch norms' statistics that is measured on the images."""
    if not len(images):
        return Trial(np.zeros(0, np.uint8), 0.0, 0.0)
    ratios = []

    def normalize(name: str, layer: Any, forward: Any, features: Tensor) -> Tensor:
        moments = detached_moments(layer, features)
        ratios.append(((moments[1] + layer.eps) / (layer.running_var + layer.eps)).log().abs().mean())
        return fixed_statistics({name: moments}, share)[name](layer, forward, features)

    norms = {name: partial(normalize, name) for name in network.anatomy.batch_norms if share}
    logits = network.logits(images.to(network.hardware.device), network.source_weights, norms)
    probability, classes = logits.softmax(dim=1).max(dim=1)
    doubtful, probability = tuning.DOUBTFUL_PIXELS, probability.nan_to_num(0)
    confidence = min(
        (float((probability * side).sum()) + doubtful / 2) / (int(side.sum()) + doubtful)
        for side in (classes > 0, classes == 0)
    )
    strangeness = float(torch.stack(ratios).mean().nan_to_num(np.inf)) if ratios else 0.0
    return Trial(classes.cpu().numpy().astype(np.min_scalar_type(network.card.classes)), confidence, strangeness)
