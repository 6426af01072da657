"""One setting tried over its range, beside the user's run."""

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_tta.engine.inspection import Reference, Scores, scores_of
from napari_tta.methods.settings import SettingInfo

if TYPE_CHECKING:
    from napari_tta.engine.run import Run


def values_over(about: SettingInfo, count: int, present: Any) -> list[Any]:
    """Every choice; or about `count` round numbers from end to end, and the present one."""
    if about.low is None or about.high is None:
        return list(about.choices) or [False, True]
    spread = (np.geomspace if about.logarithmic else np.linspace)(about.low, about.high, count)
    rounded = [round(value) if isinstance(about.paper, int) else float(f"{value:.2g}") for value in spread[1:-1]]
    ends = map(type(about.paper), (about.low, about.high))
    return sorted({*ends, *(value for value in rounded if about.low < value < about.high), present})


class Sweep:
    """Runs that differ from one run in one setting. They belong to no adapter, so no stream ever sees them."""

    def __init__(self, run: "Run", name: str, reference: Reference | None) -> None:
        self._settings, self._tile, self._name, self._reference = run.settings, run.tile, name, reference
        self._latest = run

    def score(self, value: Any) -> Scores:
        """The scores of the last step with that value. What the latest run shares with this one is reused."""
        settings, method = self._settings.changed(**{self._name: value}), self._latest.method
        self._latest = self._latest.branch(type(method)(method.network, settings), settings.tile or self._tile)
        step = self._latest.finish().steps[-1]
        return scores_of(step, step.mask, self._reference)
