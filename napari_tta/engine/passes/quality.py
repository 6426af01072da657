"""A model state's ADIC on all of an image, and what its heat map is made from."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_tta.engine.passes.batched_image import BatchedImage, StepModel
from napari_tta.engine.passes.layout import Window
from napari_tta.methods.draws import Draws
from napari_tta.methods.quality.adic import Votes
from napari_tta.methods.quality.dropout import Dropout
from napari_tta.methods.quality.estimators import Estimators
from napari_tta.methods.settings import Settings


@dataclass(frozen=True)
class Agreement:
    """Of some windows; tensors have an entry for each."""

    windows: list[Window]
    scores: dict[str, Tensor]
    tallies: Tensor
    maps: Tensor | None
    """For each sample: where any pass sees structure, and then the passes' mean for each foreground class."""

    @property
    def nbytes(self) -> int:
        return self.tallies.nbytes + (0 if self.maps is None else self.maps.nbytes)

    def judged_samples(self, score: str) -> set[int]:
        has_votes = self.tallies[..., 1].flatten(1).any(dim=1).tolist()
        return {
            window.sample for window, voted in zip(self.windows, has_votes, strict=True) if voted or score != "votes"
        }

    def estimates(self, sample: int | None = None) -> dict[str, float]:
        """Of all the windows, or of one sample's."""
        chosen = [index for index, window in enumerate(self.windows) if sample in (None, window.sample)]
        means = {name: float(scores[chosen].mean()) for name, scores in self.scores.items()}
        return means | {"votes": float(Votes.score(self.tallies[chosen].sum(dim=0))) if chosen else math.nan}


def agreement_of(workspace: BatchedImage, snapshot: StepModel, settings: Settings, *, whole: bool) -> Agreement:
    """On the whole image, with the maps; or else only on the tiles that stand for it."""
    key: Hashable = settings.seed, settings.dropout_at, settings.dropout_passes, settings.dropout_rate
    return workspace.cached(
        (snapshot.serial, "agreement", whole, key), lambda: _agree(workspace, snapshot, settings, whole)
    )


@torch.no_grad()
def _agree(workspace: BatchedImage, snapshot: StepModel, settings: Settings, whole: bool) -> Agreement:
    network, maps = workspace.network, workspace.canvas(workspace.network.card.classes) if whole else None
    batches, scores, tallies = snapshot.batches(workspace.layout) if whole else [workspace.layout.reference], [], []
    for index, windows in enumerate(batches):
        outcome, batch = snapshot.outcome_for(windows), workspace.batch(windows, snapshot.norms)
        dropout, patches = Dropout(network, settings.dropout_at, settings.dropout_rate), outcome.patches(batch)
        plain = network.logits(batch.images, outcome.weights, *patches, dropout.recording.record()).softmax(dim=1)
        soft, votes, draws = Estimators(plain), Votes(plain), Draws((settings.seed,)).at("quality", index)
        for dropped in dropout.passes(batch.images, outcome.weights, patches, settings.dropout_passes, draws):
            soft.add(dropped)
            votes.add(dropped)
        scores.append(soft.scores())
        tallies.append(votes.tallies())
        if maps is not None:
            structure = (votes.shares() + votes.plain).sum(dim=1, keepdim=True) > 0
            workspace.paste(maps, windows, torch.cat([structure, soft.mean()[:, 1:]], dim=1))
    by_name = {name: torch.cat([one[name] for one in scores]).cpu() for name in scores[0]} if scores else {}
    windows_in_order = [window for windows in batches for window in windows]
    return Agreement(windows_in_order, by_name, torch.cat(tallies).cpu() if tallies else torch.zeros(0, 2, 1, 2), maps)
