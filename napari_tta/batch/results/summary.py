"""summary.csv: one row for each input."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from napari_tta.batch.digests import digest_of
from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.results.folder import SUMMARY, MaskRecord, ResultsFolder
from napari_tta.errors import TTAError, explained
from napari_tta.io.tables import as_text, read_csv, write_csv

OK, EDITED, OUTDATED = "ok", "edited since, and kept", "made with other settings or weights"
_COLUMNS = (
    "input",
    "mask",
    "adic",
    "components",
    "seconds",
    "status",
    "version",
    "image",
    "kept_as",
    "reviewed",
    "verdict",
    "reason",
    "notes",
)
_YES, _NO = "yes", ("no", "n", "false", "0")
_LEAST_PAUSE_SECONDS = 2
_PAUSE_PER_SAVE = 100

Key = tuple[str, str]
"""An input's path, and the name of its image."""
Cells = dict[str, str]
"""A row as it stands in the file, by column."""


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
    image: str = ""
    """Its name, where the input's file holds several."""
    kept_as: str = ""
    """Where the person's file went that stood in the mask's place."""
    reviewed: bool = False
    verdict: str = ""
    """good, check or failed."""
    reason: str = ""
    """One sentence of why, and of what to try."""
    notes: str = ""
    """What was chosen for this image."""

    @property
    def key(self) -> Key:
        return self.input, self.image

    @classmethod
    def failure(cls, study_input: StudyInput, cause: object) -> Self:
        return cls(str(study_input.path), status=str(cause), image=study_input.name)

    @classmethod
    def of(cls, record: MaskRecord, status: str = OK, *, reused: bool = False) -> Self:
        return cls(status=status, reused=reused, **record.model_dump(include=set(_COLUMNS)))

    @classmethod
    def standing(cls, record: MaskRecord, results: ResultsFolder, manifest_digest: str) -> Self:
        """Of a mask that was made earlier, in a study that now has that manifest."""
        if record.manifest_digest != manifest_digest and not record.reviewed:
            return cls.of(record, OUTDATED)
        return cls.of(record, EDITED if results.is_edited(record) else OK)


def saved_cells(results: ResultsFolder) -> list[Cells]:
    """The rows of summary.csv as they stand, if there is one."""
    path = results.out / SUMMARY
    with explained(f"Cannot read {path}"):
        header, *lines = (read_csv(path) if path.exists() else []) or [[]]
    return [dict(zip(header, line, strict=False)) for line in lines if any(line)]


def records_with_typed_reviews(results: ResultsFolder) -> list[MaskRecord]:
    """What a person has typed under `reviewed` counts. An empty cell withdraws nothing, since it may be out of date."""
    typed = {row.get("mask"): cell for row in saved_cells(results) if (cell := row.get("reviewed", "").strip())}
    return [
        record.changed(reviewed=text.casefold() not in _NO) if (text := typed.get(as_text(record.mask))) else record
        for record in results.records()
    ]


def take_in_reviews(results: ResultsFolder) -> list[MaskRecord]:
    """Store the typed reviews, in a folder that is claimed, and return all records."""
    records = records_with_typed_reviews(results)
    for record in records:
        if record != results.record(record.mask):
            results.save_record(record)
    return records


class Summary:
    """The table in summary.csv, saved now and then so that saving takes a fixed small share of the time.

    Columns that a person has added stay with their rows. After any other edit, their file is kept beside the new one.
    """

    def __init__(
        self, results: ResultsFolder, earlier: Iterable[SummaryRow], keys: Iterable[Key], tell: Callable[[str], None]
    ) -> None:
        self._results, self._path, self._tell = results, results.out / SUMMARY, tell
        self._earlier = list(earlier)
        self._rows: dict[Key, SummaryRow | None] = dict.fromkeys(keys)
        self._meanwhile, self._was_locked = results.out / f"summary_{time.strftime('%Y%m%d_%H%M%S')}.csv", False
        self._next_save = 0.0
        self._written: bytes | None = None
        # The first release kept no fingerprints, and its rows are those of its records.
        self._fingerprints = results.fingerprints(SUMMARY) | {_fingerprint(_cells(row)) for row in self._earlier}
        self._added_columns: list[str] = []
        self._annotated: list[Cells] = []

    def add(self, row: SummaryRow) -> None:
        self._rows[row.key] = row
        if time.monotonic() >= self._next_save:
            self.save()

    def replace(self, rows: Iterable[SummaryRow]) -> None:
        """Save these in place of the earlier rows."""
        self._earlier = list(rows)
        self.save()

    def save(self) -> None:
        start = time.monotonic()
        rows = [row for row in self._rows.values() if row]
        masks = {row.mask for row in rows}
        table = [_cells(row) for row in [row for row in self._earlier if row.mask not in masks] + rows]
        try:
            self._write(table)
        except TTAError as error:
            # Windows lets nobody replace a file that is open in Excel.
            if not (isinstance(error.__cause__, PermissionError) and self._path.exists()):
                raise
            write_csv(self._meanwhile, _COLUMNS, table, escaped=True)
            if not self._was_locked:
                self._tell(f"{SUMMARY} is open elsewhere. Until it can be replaced, the rows go to {self._meanwhile}.")
            self._was_locked = True
        else:
            if self._was_locked:
                with suppress(OSError):
                    self._meanwhile.unlink()
        self._next_save = start + max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_SAVE * (time.monotonic() - start))

    def _write(self, table: list[Cells]) -> None:
        with explained(f"Cannot write {self._path}"):
            if self._path.exists() and self._path.read_bytes() != self._written:
                self._take_in_edits()
            table = self._with_added_cells(table)
            fingerprints = set(map(_fingerprint, table))
            self._results.save_fingerprints(SUMMARY, self._fingerprints | fingerprints)
            write_csv(self._path, [*_COLUMNS, *self._added_columns], table, escaped=True)
            self._written, self._fingerprints = self._path.read_bytes(), fingerprints

    def _take_in_edits(self) -> None:
        header, *lines = read_csv(self._path) or [[]]
        rows = [dict(zip(header, line, strict=False)) for line in lines if any(line)]
        self._added_columns = [name for name in dict.fromkeys(header) if name not in _COLUMNS]
        self._annotated = [row for row in rows if any(map(row.get, self._added_columns))]
        is_regular = len(set(header)) == len(header) and not any(any(line[len(header) :]) for line in lines)
        if not (is_regular and self._fingerprints.issuperset(map(_fingerprint, rows))):
            self._tell(f"Your version of {SUMMARY} is kept as {self._results.out / self._results.keep(SUMMARY)}.")

    def _with_added_cells(self, table: list[Cells]) -> list[Cells]:
        """A row is known by its mask or, without one, by its input. One that no longer occurs stays as it was."""
        left = dict(enumerate(self._annotated))
        places = {name: index for index, row in left.items() for name in _identities(row)}
        merged = []
        for row in table:
            index = next((places[name] for name in _identities(row) if places.get(name) in left), None)
            merged.append(row if index is None else left.pop(index) | row)
        return [*merged, *left.values()]


def _cells(row: SummaryRow) -> Cells:
    cells = {name: "" if (value := getattr(row, name)) is None else str(as_text(value)) for name in _COLUMNS}
    return cells | {"reviewed": _YES * row.reviewed}


def _identities(row: Cells) -> list[str | Key]:
    return [*filter(None, [row.get("mask")]), (row.get("input", ""), row.get("image", ""))]


def _fingerprint(row: Cells) -> str:
    """Of the study's own cells, however a spreadsheet has spelled their numbers."""
    cells: dict[str, str | float] = {name: row[name] for name in _COLUMNS if row.get(name) and name != "version"}
    for name, text in cells.items():
        with suppress(ValueError):
            cells[name] = float(str(text).replace(",", "."))
    return digest_of(cells)[:16]
