"""Tables as CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_tta.io.atomic import atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], *, escaped: bool = False) -> None:
    """Write atomically. A cell that is None or missing stays empty. `escaped` cells are written as they are."""
    safe = (lambda cell: cell) if escaped else as_text
    # A file name need not be valid Unicode.
    with (
        atomically(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(map(safe, columns))
        table.writerows([safe(row.get(column)) for column in columns] for row in rows)


def read_csv(path: Path) -> list[list[str]]:
    """Also as a spreadsheet saves it: with semicolons or tabs, and in UTF-16 or the encoding of Windows."""
    content = path.read_bytes()
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=text.partition("\n")[0].count)))


def as_text(cell: Any) -> Any:
    """A spreadsheet would run a file name such as "=1+1.png"."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
