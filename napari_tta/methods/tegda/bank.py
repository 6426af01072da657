"""The bank of features from well-predicted samples, and their fusion with a new one (Eq. 4)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from napari_tta.methods import tuning


@dataclass(frozen=True)
class Bank:
    """TEGDA's queue of bottleneck features, (bank size, channels, *shape), and of past scores. The newest are last."""

    features: Tensor | None = None
    """Empty places hold zeros, which are similar to nothing."""
    scores: Tensor | None = None
    """Of earlier samples, admitted or not. Empty places hold NaN."""

    def fused(self, features: Tensor, quality: Tensor) -> Tensor | None:
        """None if there is nothing to fuse with."""
        if self.features is None or self.features.shape[1:] != features.shape[1:]:
            return None
        own, kept = _as_rows(features).to(self.features.dtype), _as_rows(self.features)
        similarity = functional.normalize(own) @ functional.normalize(kept).T
        total = similarity.sum(dim=1, keepdim=True)
        recalled = torch.where(total > 0, (similarity / total) @ kept, own)
        return recalled.lerp(own, quality[:, None]).view(features.movedim(1, -1).shape).movedim(-1, 1)

    def offered(self, features: Tensor, quality: Tensor, size: int, percentile: float) -> "Bank":
        """The bank after it has admitted the features whose quality stands out from the earlier scores."""
        features = features.to(quality.dtype)
        admitted = quality > torch.nanquantile(quality if self.scores is None else self.scores, percentile / 100)
        kept = features.new_zeros(size, *features.shape[1:])
        # Features of another shape can never be fused with these again, so they make way.
        if self.features is not None and self.features.shape[1:] == features.shape[1:]:
            kept = torch.cat([kept, self.features])[-size:]
        in_queue = torch.cat([admitted.new_ones(size), admitted])
        newest = in_queue.to(torch.uint8).argsort(stable=True)[-size:]
        earlier = quality.new_full([tuning.BANK_SCORE_HISTORY], torch.nan) if self.scores is None else self.scores
        return Bank(torch.cat([kept, features]).index_select(0, newest), torch.cat([earlier[len(quality) :], quality]))


def _as_rows(features: Tensor) -> Tensor:
    return features.movedim(1, -1).flatten(1)
