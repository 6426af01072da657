"""A step's ADIC on all of an image, and what its heat map is made from."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.layout import Window
from napari_tta.engine.passes.step_model import StepModel
from napari_tta.engine.tuning import JUDGED_MIN_PIXELS
from napari_tta.methods.base import Batch
from napari_tta.methods.draws import Draws
from napari_tta.methods.quality.adic import Votes
from napari_tta.methods.quality.dropout import Dropout
from napari_tta.methods.quality.estimators import Estimators
from napari_tta.methods.settings import Settings
from napari_tta.models.runtime.network import Network
from napari_tta.models.runtime.statistics import Moments, detached_moments, fixed_statistics
from napari_tta.postprocessing.class_maps import ClassMaps


@dataclass(frozen=True)
class DropoutAgreement:
    """How far passes with dropout agree with the plain pass, for each of some windows."""

    windows: list[Window]
    scores: dict[str, Tensor]
    """By estimator, (windows,)."""
    tallies: Tensor
    """(windows, passes + 1, foreground classes, 2), as `Votes.tallies` gives them."""
    maps: tuple[Tensor, ClassMaps] | None
    """On the working grid: where any pass sees structure, and the passes' mean for each foreground class."""

    @property
    def nbytes(self) -> int:
        return self.tallies.nbytes + sum(part.nbytes for part in self.maps or ())

    def judged_samples(self) -> set[int]:
        """The samples in which the passes find more than a speck. In the others, a stray pixel would score 0."""
        found = (self.tallies[:, :-1, :, 1].sum(dim=2).mean(dim=1) / 2).tolist()
        return {window.sample for window, pixels in zip(self.windows, found, strict=True) if pixels > JUDGED_MIN_PIXELS}

    def estimates(self, sample: int | None = None) -> dict[str, float]:
        """Each estimator's score for all the windows, or for one sample's."""
        chosen = [index for index, window in enumerate(self.windows) if sample in (None, window.sample)]
        means = {name: float(scores[chosen].mean()) for name, scores in self.scores.items()}
        return means | {"votes": float(Votes.score(self.tallies[chosen].sum(dim=0))) if chosen else math.nan}


class SharedDraws(Draws):
    """Drops the same features of every image of a batch, so that no frame's score depends on its place in a series."""

    def keep(self, shape: tuple[int, ...], drop_rate: float, device: torch.device) -> Tensor:
        return super().keep((1, *shape[1:]), drop_rate, device)


def dropout_agreement(batched: BatchedImage, model: StepModel, settings: Settings, *, whole: bool) -> DropoutAgreement:
    """On the whole image, with the maps; or else only on windows that stand for it."""
    key: Hashable = (
        settings.seed,
        settings.adic_form,
        settings.dropout_at,
        settings.dropout_passes,
        settings.dropout_rate,
    )
    return batched.cached((model.serial, "agreement", whole, key), lambda: _agree(batched, model, settings, whole))


@torch.no_grad()
def _agree(batched: BatchedImage, model: StepModel, settings: Settings, whole: bool) -> DropoutAgreement:
    network, maps = batched.network, (batched.canvas(1), batched.class_canvas()) if whole else None
    batches, scores, tallies = model.batches(batched.layout) if whole else [_stand_ins(batched)], [], []
    draws = SharedDraws((settings.seed,)).at("quality", 0)
    for windows in batches:
        update, batch = model.update_for(windows), batched.batch(windows, model.policy)
        if settings.adic_form != "paper" and not model.policy.pooled:
            batch = _measuring_once(batch, network, model.policy.test_share)
        dropout, patches = Dropout(network, settings.dropout_at, settings.dropout_rate), update.patches(batch)
        plain = network.logits(batch.images, update.weights, *patches, dropout.recording.record()).softmax(dim=1)
        soft, votes = Estimators(plain), Votes(plain)
        for dropped in dropout.passes(batch.images, update.weights, patches, settings.dropout_passes, draws):
            soft.add(dropped)
            votes.add(dropped)
        scores.append(soft.scores())
        tallies.append(votes.tallies())
        if maps is not None:
            structure = (votes.shares() + votes.plain).sum(dim=1, keepdim=True) > 0
            batched.paste(maps[0], windows, structure.to(plain.dtype))
            batched.paste(maps[1], windows, soft.mean()[:, 1:])
    by_name = {name: torch.cat([one[name] for one in scores]).cpu() for name in scores[0]} if scores else {}
    in_order = [window for windows in batches for window in windows]
    return DropoutAgreement(in_order, by_name, torch.cat(tallies).cpu() if tallies else torch.zeros(0, 2, 1, 2), maps)


def _stand_ins(batched: BatchedImage) -> tuple[Window, ...]:
    """One batch that spans a series, of whole frames as in a short one; of a tiled image, its reference tiles."""
    layout = batched.layout
    if not layout.tiling.is_whole:
        return layout.reference
    windows, count = [window for batch in layout.batches for window in batch], len(layout.batches[0])
    return tuple(windows[int((index + 0.5) * len(windows) / count)] for index in range(count))


def _measuring_once(batch: Batch, network: Network, share: float) -> Batch:
    """Passes with dropout keep the plain pass's statistics, as they do in a series whose statistics are pooled."""
    moments: Moments = {}

    def normalize(name: str, layer: nn.Module, forward: Any, features: Tensor) -> Tensor:
        if name not in moments:
            moments[name] = detached_moments(layer, features)
        return fixed_statistics({name: moments[name]}, share)[name](layer, forward, features)

    overrides = {name: partial(normalize, name) for name in network.anatomy.batch_norms if share}
    return replace(batch, statistics=lambda *_: overrides)
