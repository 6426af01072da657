"""A model state's ADIC on all of an image, and what its heat map is made from."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_tta.engine.layout import Window
from napari_tta.engine.workspace import Snapshot, Workspace
from napari_tta.methods.adic import dropout_agreement, entropy
from napari_tta.methods.draws import Draws
from napari_tta.methods.settings import Settings
from napari_tta.models.recording import Recording


@dataclass(frozen=True)
class AgreementMaps:
    maps: Tensor
    """For each sample: 2·P·P̄ and P + P̄ over the foreground, the entropy of P̄, and where any pass sees structure."""
    quality: dict[Window, float]

    @property
    def nbytes(self) -> int:
        return self.maps.nbytes


def agreement_maps(workspace: Workspace, snapshot: Snapshot, settings: Settings) -> AgreementMaps:
    def compute() -> AgreementMaps:
        maps = workspace.canvas(4)
        quality: dict[Window, float] = {}
        for windows, scores, local in _agreements(workspace, snapshot, settings, workspace.layout.batches):
            workspace.paste(maps, windows, local)
            quality.update(zip(windows, scores.tolist(), strict=True))
        return AgreementMaps(maps, quality)

    return workspace.cached((snapshot.serial, "agreement", _dropout_key(settings)), compute)


def quality_of(workspace: Workspace, snapshot: Snapshot, settings: Settings, *, estimate: bool) -> float:
    """The mean ADIC of the windows; with `estimate`, of the reference's alone."""
    if not estimate:
        scores = agreement_maps(workspace, snapshot, settings).quality.values()
        return sum(scores) / len(scores)
    return workspace.cached(
        (snapshot.serial, "quality", _dropout_key(settings)),
        lambda: float(next(_agreements(workspace, snapshot, settings, [workspace.layout.reference]))[1].mean()),
    )


@torch.no_grad()
def _agreements(
    workspace: Workspace, snapshot: Snapshot, settings: Settings, batches: list[tuple[Window, ...]]
) -> Iterator[tuple[tuple[Window, ...], Tensor, Tensor]]:
    network = workspace.network
    for index, windows in enumerate(batches):
        outcome, batch = snapshot.outcome_for(windows), workspace.batch(windows, snapshot.norms)
        images, weights, patches = batch.images, outcome.weights, outcome.patches(batch)
        recording, draws = Recording(network.anatomy), Draws((settings.seed,)).at("quality", index)
        plain = network.logits(images, weights, *patches, recording.record()).softmax(dim=1)
        found = dropout_agreement(network, images, weights, patches, plain, recording, settings, draws)
        local = [
            2 * (plain * found.mean)[:, 1:].sum(dim=1),
            (plain + found.mean)[:, 1:].sum(dim=1),
            entropy(found.mean) / math.log(plain.shape[1]),
            found.least_background < 0.5,
        ]
        yield windows, found.quality, torch.stack(local, dim=1)


def _dropout_key(settings: Settings) -> Hashable:
    return settings.seed, settings.dropout_passes, settings.dropout_rate
