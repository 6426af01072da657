"""The bank of features from well-predicted samples, and their fusion with a new one (Eq. 4)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Bank:
    """A buffer of fixed size, newest last. Empty places hold zeros, which are similar to nothing."""

    features: Tensor | None = None
    scores: Tensor | None = None
    """Of all earlier samples, admitted or not."""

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
        admitted = quality > torch.quantile(quality if self.scores is None else self.scores, percentile / 100)
        empty = features.new_zeros(size, *features.shape[1:])
        # Features of another shape can never be fused with these again, so they make way.
        fits = self.features is not None and self.features.shape[1:] == features.shape[1:]
        kept = torch.cat([empty, self.features])[-size:] if self.features is not None and fits else empty
        in_queue = torch.cat([admitted.new_ones(size), admitted])
        newest = in_queue.to(torch.uint8).argsort(stable=True)[-size:]
        scores = quality if self.scores is None else torch.cat([self.scores, quality])
        return Bank(torch.cat([kept, features]).index_select(0, newest), scores)


def _as_rows(features: Tensor) -> Tensor:
    return features.movedim(1, -1).flatten(1)
