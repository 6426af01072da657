"""The quality estimators that TEGDA compares ADIC with. Each gives a score for each image; higher is better."""

import math

import torch
from torch import Tensor

from napari_tta.methods.learning import hard_classes
from napari_tta.methods.quality.adic import SoftAgreement, entropy

_AETTA_EXPONENT = 3


class Estimators(SoftAgreement):
    """ADIC, ADI, entropy, variance and AETTA from the same dropout passes, each as scores of (images,)."""

    def __init__(self, plain: Tensor) -> None:
        super().__init__(plain)
        self._classes, self._squares = hard_classes(plain), torch.zeros_like(plain)
        self._disagreement = plain.new_zeros(len(plain))

    def add(self, dropped: Tensor) -> None:
        super().add(dropped)
        self._squares.addcmul_(dropped, dropped)
        self._disagreement += (hard_classes(dropped) != self._classes).flatten(1).to(dropped.dtype).mean(dim=1)

    def scores(self) -> dict[str, Tensor]:
        return {
            "adic": self.adic(),
            "adi": self.adi(),
            "entropy": self.certainty(),
            "variance": self._variance(),
            "aetta": self._aetta(),
        }

    def _variance(self) -> Tensor:
        """After FPL+ (Wu et al., IEEE TMI 2024): only where the passes' mean overturns the prediction."""
        mean = self.mean()
        variance = (self._squares / self._passes - mean**2).mean(dim=1)
        return -(variance * (hard_classes(mean) != self._classes)).flatten(1).mean(dim=1)

    def _aetta(self) -> Tensor:
        """Lee et al., CVPR 2024, with pixels as samples and no smoothing over batches."""
        classes = self._plain.shape[1]
        balance = entropy(self.mean().flatten(2).mean(dim=2)) / math.log(classes)
        error = self._disagreement / self._passes / balance.clamp_min(1e-6) ** _AETTA_EXPONENT
        return 1 - error.clamp(0, 1 - 1 / classes)
