"""How long a run's iterations take, as seen so far."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_tta.engine.run import Iteration


class IterationTimer:
    def __init__(self) -> None:
        self._by_stage: dict[str, float] = {}

    def note(self, stage: str, seconds: float) -> None:
        self._by_stage[stage] = (self._by_stage.get(stage, seconds) + seconds) / 2

    def seconds_for(self, iterations: "Iterable[Iteration]") -> float | None:
        """A stage that has not been timed counts as the slowest that has."""
        if not self._by_stage:
            return None
        slowest = max(self._by_stage.values())
        return sum(self._by_stage.get(iteration.stage.title, slowest) for iteration in iterations)
