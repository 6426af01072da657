"""summary.csv: one row for each input."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from napari_tta.batch.results.folder import MaskRecord
from napari_tta.io.tables import write_csv

OK, EDITED, OUTDATED = "ok", "edited since, and kept", "made with other settings or weights"
_COLUMNS = ("input", "mask", "adic", "components", "seconds", "status", "version")
_LEAST_PAUSE_SECONDS = 2
_PAUSE_PER_SAVE = 100


@dataclass(frozen=True)
class SummaryRow:
    """The outcome for one input: its mask with the scores, or why it failed."""

    input: str
    mask: str = ""
    """Empty if the input failed, and then the status is the cause."""
    adic: float | None = None
    components: int | None = None
    seconds: float | None = None
    status: str = OK
    reused: bool = False
    version: str = ""
    """Of the napari-tta that made the mask."""

    @classmethod
    def of(cls, record: MaskRecord, status: str = OK, *, reused: bool = False) -> Self:
        return cls(
            record.input, record.mask, record.adic, record.components, record.seconds, status, reused, record.version
        )


class Summary:
    """The table in summary.csv, saved now and then so that saving takes a fixed small share of the time."""

    def __init__(self, path: Path, earlier: Iterable[SummaryRow], inputs: Iterable[str]) -> None:
        self._path = path
        self._earlier = list(earlier)
        self._rows: dict[str, SummaryRow | None] = dict.fromkeys(inputs)
        self._next_save = 0.0

    def add(self, row: SummaryRow) -> None:
        self._rows[row.input] = row
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        start = time.monotonic()
        rows = [row for row in self._rows.values() if row]
        masks = {row.mask for row in rows}
        earlier = [row for row in self._earlier if row.mask not in masks]
        write_csv(self._path, _COLUMNS, map(vars, earlier + rows))
        self._next_save = start + max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_SAVE * (time.monotonic() - start))
