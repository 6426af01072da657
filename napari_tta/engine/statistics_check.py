"""Notice, without a label, that an image's own statistics do harm.

They do where it holds more background than the network's training patches did: noise is then scaled up into
structures, which are not found again in the image's mirror.
"""

import torch

from napari_tta.engine.workspace import Workspace
from napari_tta.methods.learning import hard_classes
from napari_tta.models.statistics import live_statistics

_MARGIN = 0.05
# A source model that floods the image agrees with its mirror too.
_FLOOD = 1.5


def statistics_do_harm(workspace: Workspace, share: float) -> bool:
    """Whether the source model is clearly steadier with its stored statistics than with that share of the image's."""

    def compare() -> bool:
        stored, measured = (_mirror_tallies(workspace, one) for one in (0.0, share))
        present = stored[1] + measured[1] > 0
        before, after = (
            float((overlap / volume.clamp_min(1))[present].mean()) for overlap, volume in (stored, measured)
        )
        return before > after + _MARGIN and bool(stored[1].sum() < _FLOOD * measured[1].sum())

    return bool(share and workspace.layout.batches and workspace.network.anatomy.batch_norms) and workspace.cached(
        ("statistics do harm", share), compare
    )


@torch.no_grad()
def _mirror_tallies(workspace: Workspace, share: float) -> torch.Tensor:
    """For each foreground class, the two parts of the Dice between the mask and that of the mirrored image."""
    network, (images, _) = workspace.network, workspace.reference()
    plain, mirrored = (
        hard_classes(network.logits(images.flip(axes), network.source_weights, live_statistics(network, share))).flip(
            axes
        )
        for axes in ((), (-2, -1))
    )

    def count(classes: torch.Tensor) -> torch.Tensor:
        return classes.flatten().bincount(minlength=network.card.classes)[1:]

    return torch.stack([2 * count(plain * (plain == mirrored)), count(plain) + count(mirrored)])
