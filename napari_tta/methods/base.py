"""What a method is: a function from a state and a batch to the next state.

States are never changed in place. So a stopped or failed update loses nothing, and any step can be replayed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from torch import Tensor

from napari_tta.methods.draws import Draws
from napari_tta.methods.settings import AdaptingSettings, Settings, Stage
from napari_tta.models.runtime.network import Network, Overrides
from napari_tta.preprocessing.grid import Extent

S = TypeVar("S", bound=Settings)

Rewiring = Callable[[tuple[Extent, ...]], Overrides]
"""A method's changes to the layers, given where each image of a batch lies. It may have a `title` for the user."""


def unchanged(extents: tuple[Extent, ...]) -> Overrides:
    return {}


class Statistics(Protocol):
    """Gives the overrides that make the norm layers use the chosen statistics on one batch."""

    def __call__(self, weights: Tensor, rewiring: Rewiring = unchanged) -> Overrides:
        """What the norm layers are to use with these weights."""


@dataclass(frozen=True)
class Batch:
    """Slices, tiles or volumes that a network takes at once.

    `images` is (images, channels, *shape). `extents` says where each lies in the whole image, and `spacing` is the size
    of a working pixel along each axis.
    """

    images: Tensor
    extents: tuple[Extent, ...]
    spacing: tuple[float, ...]
    statistics: Statistics
    is_whole: bool = False
    """Whether it holds all of the image, so that every iteration gets this same batch."""


@dataclass(frozen=True)
class PseudoBreaks:
    """The windows in which one update faded a structure on purpose, and the images that resulted.

    Points and corners are (images, key points, axes). Their number is fixed, and `valid`, (images, key points), marks
    those in use. `hard_images` has the shape of the batch, and the two foregrounds are masks of (images, *shape).
    """

    points: Tensor
    windows: Tensor
    """The first corner of each."""
    donors: Tensor
    valid: Tensor
    shape: tuple[int, ...]
    hard_images: Tensor
    teacher_foreground: Tensor
    student_foreground: Tensor | None = None
    """What the student made of the hard images."""


@dataclass(frozen=True, eq=False)
class UpdateResult:
    """The weights and layer changes after one update, with what the docks show of that update."""

    weights: Tensor
    rewiring: Rewiring = unchanged
    loss: Tensor | None = None
    breaks: PseudoBreaks | None = None
    pseudo_label: Tensor | None = None
    """The classes that the student was taught on the batch, in 8 bits."""
    predict: Callable[[Batch], Tensor] | None = None
    """Logits for any batch, where the method's prediction is not one pass with these weights."""

    def patches(self, batch: Batch) -> tuple[Overrides, Overrides]:
        return batch.statistics(self.weights, self.rewiring), self.rewiring(batch.extents)


class Method(Generic[S]):
    """The base class of all adaptation methods. Used directly, it is the method `source`, which changes nothing."""

    replayable: ClassVar[bool] = False
    """Whether an update has fixed shapes and never waits for the device, so that a CUDA graph can replay it."""
    tensor_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that an update takes as tensors just as well, so that a graph outlives a change of them."""

    def __init__(self, network: Network, settings: S) -> None:
        self.network, self.settings = network, settings

    def stages(self) -> list[Stage]:
        return list(self.settings.stages)

    def notes(self) -> list[str]:
        """What the user should know of how the method runs on this network. Raises if it cannot run at all."""
        if isinstance(self.settings, AdaptingSettings) and not self.network.anatomy.batch_norms:
            return ["The network has no batch norm, so test_statistics has no effect."]
        return []

    def begin(self, carried: Any) -> Any:
        """The state for a new image, from the state after the last one or, given None, from the source."""
        return None

    def update(self, state: Any, batch: Batch, stage: Stage, draws: Draws) -> tuple[Any, UpdateResult]:
        return state, UpdateResult(self.network.source_weights)
