"""How long a run's iterations take, as seen so far."""

from typing import TYPE_CHECKING

from napari_tta.methods.settings import Stage

if TYPE_CHECKING:
    from napari_tta.engine.run import Iteration, Run


class IterationTimer:
    """A running mean of each stage's seconds. Its estimates are 0 until an iteration has been timed."""

    def __init__(self) -> None:
        self._by_stage: dict[Stage, float] = {}

    def note(self, stage: Stage, seconds: float) -> None:
        self._by_stage[stage] = (self._by_stage.get(stage, seconds) + seconds) / 2

    def seconds_left(self, run: "Run") -> float:
        return self._seconds_for(run.plan[len(run.steps) - 1 :])

    def seconds_in_all(self, run: "Run") -> float:
        return self._seconds_for(run.plan)

    def _seconds_for(self, iterations: "list[Iteration]") -> float:
        """A stage that has not been timed counts as the slowest that has."""
        slowest = max(self._by_stage.values(), default=0)
        return sum(self._by_stage.get(iteration.stage, slowest) for iteration in iterations)
