"""Write a file whole or not at all, and never over an input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from shutil import rmtree

from napari_tta.errors import TTAError, explained


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a path of the same name to write to, which takes the place of `path` once it is complete."""
    # Not a temporary folder: on Windows, a file would keep its rights, which are for the owner alone.
    folder = path.with_name(f".partial-{token_hex(8)}")
    with explained(f"Cannot write {path}"):
        folder.mkdir()
        try:
            yield folder / path.name
            (folder / path.name).replace(path)
        finally:
            rmtree(folder, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def refuse_to_replace(path: Path, inputs: Iterable[Path | None]) -> None:
    """Fail if `path` is one of the inputs, under any name, or a slice of one that is a folder."""
    if path.exists() and any(
        one and one.exists() and (path.samefile(one) or path.parent.samefile(one)) for one in inputs
    ):
        raise TTAError(f"{path.name} is an input and is never replaced: choose another name.")
