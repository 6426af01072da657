"""The model as it stands after one iteration: all that is needed to predict the image with it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count

from napari_tta.engine.passes.layout import Layout, Window
from napari_tta.methods.base import UpdateResult
from napari_tta.models.runtime.network import Network

_serials = count()


@dataclass(frozen=True)
class StatisticsPolicy:
    """Which statistics the norm layers use on an image."""

    test_share: float
    """The share of batch norm statistics that is measured on the image; the rest is the stored ones."""
    pooled: bool
    """Whether they are measured once for the whole image, and not on each batch."""


@dataclass(frozen=True, eq=False)
class StepModel:
    """The weights and statistics of one step."""

    updates: dict[tuple[Window, ...], UpdateResult]
    """By batch, the model right after its update on that batch."""
    last: UpdateResult
    policy: StatisticsPolicy
    sampled: bool = False
    """Whether the batches were only a sample, so that the last model predicts all of the image."""
    turns: bool = True
    """Whether its views may be turned, or only flipped."""
    is_taught: bool = False
    """Whether it has learnt from a user's marks. However far that moves the mask, it is no collapse."""
    serial: Hashable = field(default_factory=_serials.__next__)
    """Names its results in the image's cache."""
    collapsed: dict[int, bool] = field(default_factory=dict)
    """The guard's verdicts so far, by the number of views."""

    def unlearned(self, network: Network) -> "StepModel":
        """The source weights with the same kind of statistics."""
        return StepModel(
            {}, UpdateResult(network.source_weights), self.policy, turns=self.turns, serial=(self.policy, self.turns)
        )

    def batches(self, layout: Layout) -> list[tuple[Window, ...]]:
        """The batches in which the image is predicted."""
        return layout.batches if self.sampled or not self.updates else list(self.updates)

    def update_for(self, windows: tuple[Window, ...]) -> UpdateResult:
        return self.last if self.sampled else self.updates.get(windows, self.last)
