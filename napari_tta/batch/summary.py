"""summary.csv: one row for each input."""

import csv
import io
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from napari_tta.errors import TTAError, explained
from napari_tta.io.atomic import write_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Row:
    input: str
    mask: str = ""
    adic: float | None = None
    components: int | None = None
    seconds: float | None = None
    status: str = "ok"


_COLUMNS = [column.name for column in fields(Row)]


class Summary:
    """Keeps the rows of earlier runs into the same folder, and is saved after each new row."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: dict[str, dict] = {}
        if path.exists():
            with explained(f"Cannot read {path}"), path.open(encoding="utf-8-sig", newline="") as file:
                table = csv.DictReader(file)
                if table.fieldnames != _COLUMNS:
                    raise TTAError(f"{path} has other columns than a summary has: move it, or choose another folder.")
                self._rows = {row["input"]: row for row in table}

    def add(self, row: Row) -> None:
        cells = {column: _as_text(value) if isinstance(value, str) else value for column, value in asdict(row).items()}
        if row.mask:  # The mask may have been another input's before.
            self._rows = {key: old for key, old in self._rows.items() if old["mask"] != cells["mask"]}
        self._rows[cells["input"]] = cells
        text = io.StringIO()
        table = csv.DictWriter(text, _COLUMNS)
        table.writeheader()
        table.writerows(self._rows.values())
        write_text(self._path, text.getvalue())


def _as_text(cell: str) -> str:
    """A spreadsheet would run a file name such as "=1+1.png"."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
