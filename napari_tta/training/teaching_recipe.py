"""The tuned numbers of teaching. They were chosen on the train splits of the sets in `benchmarks.teaching`."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

MARKED, HELD, ANYWHERE = "around marks", "on a held structure", "anywhere"


@dataclass(frozen=True)
class TeachingRecipe:
    """How long and on which crops a network learns from marks, and what each pixel weighs. A marked one weighs 1."""

    updates: int = 40
    learning_rate: float = 1.5e-4
    """Adam's. It falls to nothing over the second half."""
    sides: dict[int, tuple[int, ...]] = field(default_factory=lambda: {2: (64, 96, 192), 3: (32, 64)})
    """By the network's dimensions, the sides of a crop that are tried, in working pixels."""
    pixels: dict[int, int] = field(default_factory=lambda: {2: 8 * 64**2, 3: 2 * 32**3})
    """Of all the crops of one update."""
    fewest_crops: int = 2
    """Of one update, however large they are."""
    least_cropped_agreement: float = 0.8
    """A smaller crop is used if the network's mask on it has this Dice with its mask on the largest."""
    least_turned_agreement: float = 0.5
    """Crops are flipped and turned if the network's mask of a turned one has this Dice with the plain mask."""
    crop_kinds: tuple[str, ...] = (MARKED, MARKED, MARKED, HELD, MARKED, MARKED, MARKED, ANYWHERE)
    """Where the crops lie, in turn."""
    held_weight: float = 0.5
    """Of an unmarked pixel."""
    centreline_weight: float = 3
    """Of an unmarked pixel on a held structure's centreline, whose loss would break that structure."""
    firm_share: float = 0.25
    """After this share of the updates, it is estimated how much of the mask is like the erased structures."""
    loosening: tuple[float, float] = (0.28, 0.42)
    """As that estimate goes from the first value to the second, both weights go to `loose_weight`."""
    loose_weight: float = 0.1
    """Also of any held pixel that is false with `doubt_certainty`."""
    doubt_certainty: float = 0.85
    sure_share: float = 0.4
    sure_weight: float = 0.2
    """That share of the held structures never weighs less than this, or erasing could run on until little is left."""
    free_rim: int = 2
    """So many pixels around a drawn structure weigh nothing, since a stroke says nothing of width."""
    gain: float = 0.15
    """A crop's brightness varies by up to this natural logarithm."""

    def loosened(self, false_share: float) -> "TeachingRecipe":
        part = float(np.interp(false_share, self.loosening, (0, 1)))
        held, centreline = (
            firm * (self.loose_weight / firm) ** part for firm in (self.held_weight, self.centreline_weight)
        )
        return replace(self, held_weight=held, centreline_weight=centreline)

    def for_images(self, count: int) -> "TeachingRecipe":
        """Beyond three images, the updates grow with the square root of their number."""
        return replace(self, updates=round(self.updates * math.sqrt(max(1, count / 3))))


TEACHING = TeachingRecipe()
"""For a new model."""
MENDING = TeachingRecipe(updates=20, learning_rate=2e-4, held_weight=0.3, centreline_weight=1)
"""For one image's mask, while the user waits."""
