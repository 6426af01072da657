"""Between logits and probabilities."""

import torch
from torch import Tensor

from napari_tta.methods.learning import cross_entropy


def pixel_entropy(logits: Tensor) -> Tensor:
    return cross_entropy(logits.softmax(dim=1), logits)


def as_logits(probabilities: Tensor) -> Tensor:
    """Always finite, since the logits of overlapping windows are blended."""
    return probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()
