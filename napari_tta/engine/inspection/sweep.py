"""One setting tried over its range, beside the user's run."""

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_tta.engine.inspection.scores import Reference, Scores, scores_of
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
    """Its runs start from the state before the image and belong to no adapter, so no stream ever sees them."""

    def __init__(self, run: "Run", name: str, reference: Reference | None) -> None:
        self._settings, self._name, self._reference = run.settings, name, reference
        self._workspace, self._trial = run.workspace, run

    def score(self, value: Any) -> Scores:
        """What the last trial shares with this one is reused, and so is the work of one that was stopped."""
        from napari_tta.engine.run import Run

        settings, earlier = self._settings.changed(**{self._name: value}), self._trial
        method = type(earlier.method)(self._workspace.network, settings)
        workspace = self._workspace.with_layout(settings.tile or self._workspace.tile, settings.batch_size)
        self._trial = trial = Run(method, workspace, earlier.inherited, earlier, earlier.replayer)
        while not trial.is_finished:
            trial.advance()
        return scores_of(trial.steps[-1], self._reference)
