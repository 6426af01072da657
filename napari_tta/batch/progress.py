"""How far a study is, and how long the rest will take."""

import time
from collections.abc import Callable

from napari_tta.batch.results.summary import SummaryRow


class Progress:
    """Counts of the inputs that are done, failed and reused. As text, it estimates the time left."""

    def __init__(self, total: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.total, self.done, self.failed, self.reused = total, 0, 0, 0
        self.notes: list[str] = []
        """For the user: where the files went that they had changed."""
        self._clock = clock
        self._start = self._latest = clock()

    def note(self, row: SummaryRow) -> None:
        self.done += 1
        self.failed += not row.mask
        self.reused += row.reused
        self._latest = self._clock()
        if not self._adapted:
            self._start = self._latest

    def __str__(self) -> str:
        count = f"{self.done} of {self.total}"
        if not self._adapted or self.done == self.total:
            return count
        seconds = (self._latest - self._start) / self._adapted * (self.total - self.done)
        return f"{count}, about {_duration(seconds)} left"

    @property
    def outcome(self) -> str:
        parts = {"adapted": self._adapted, "kept from before": self.reused, "failed": self.failed}
        return ", ".join(f"{count} {what}" for what, count in parts.items() if count) or "nothing adapted"

    @property
    def _adapted(self) -> int:
        """The others take no time, so they say nothing of the speed."""
        return self.done - self.failed - self.reused


def _duration(seconds: float) -> str:
    if seconds > 90 * 60:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{max(1, seconds):.0f} s"
