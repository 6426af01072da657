"""Options that several commands share."""

from typing import Annotated, Literal

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typer import Option

from napari_tta.errors import TTAError
from napari_tta.models.card import Normalization

Size = Annotated[
    str | None, Option(metavar="N|native", help="Resize to N along each axis that the network sees, or keep the size.")
]
Normalize = Annotated[Normalization | None, Option(help="How intensities are scaled for the network.")]
Axes = Annotated[str | None, Option(help="A letter of TZYXC for each axis, where the files do not say.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Precision = Annotated[Literal["auto", "float32", "bfloat16"], Option(help="auto takes bfloat16 where it is native.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results. Inputs are never replaced.")]


def parse_size(size: str | None) -> int | Literal["native"] | None:
    if size is None:
        return None
    if size == "native":
        return "native"
    if not size.isdecimal():
        raise TTAError(f"--size takes a whole number or 'native', not {size!r}.")
    return int(size)


def progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
