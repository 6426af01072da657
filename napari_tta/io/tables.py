"""Tables as CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_tta.io.atomic import atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write atomically. A cell that is None or missing stays empty."""
    # A file name need not be valid Unicode.
    with (
        atomically(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(map(_as_text, columns))
        table.writerows([_as_text(row.get(column)) for column in columns] for row in rows)


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a file name such as "=1+1.png"."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
