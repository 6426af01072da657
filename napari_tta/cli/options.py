"""Options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typer import Option

from napari_tta.errors import TTAError
from napari_tta.models.card import ModelCard, Normalization
from napari_tta.models.description import parse_value

Size = Annotated[
    str | None,
    Option(
        metavar="N|native|auto", help="Resize to N along each axis that the network sees, keep the size, or choose it."
    ),
]
Normalize = Annotated[Normalization | None, Option(help="How intensities are scaled for the network.")]
Axes = Annotated[str | None, Option(help="A letter of TZYXC for each axis, where the files do not say.")]
Channel = Annotated[str | None, Option(metavar="INDEX|NAME", help="Segment this channel alone; the first is 0.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Precision = Annotated[Literal["auto", "float32", "bfloat16"], Option(help="auto takes bfloat16 where it is native.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace earlier results. Inputs are never replaced, and edited masks are kept.")
]


Weights = Annotated[Path | None, Option(help="The checkpoint, where the model is a file.py:factory.")]
Trust = Annotated[
    bool, Option("--trust", help="Let code run that comes with the checkpoint, its card or the settings.")
]
Card = Annotated[
    list[str] | None, Option("--card", metavar="KEY=VALUE", help="Change the model card; `describe` lists its keys.")
]
MODEL_HELP = "A checkpoint, an nnU-Net results folder, a bundled model's name, or file.py:factory with --weights."


def given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    pairs = [assignment.partition("=") for assignment in assignments or []]
    for key, equals, _ in pairs:
        if not equals:
            raise TTAError(f"{key!r} is not of the form KEY=VALUE.")
    return {key.strip().replace("-", "_"): value.strip() for key, _, value in pairs}


def parse_card(assignments: list[str] | None, size: str | None, normalize: str | None) -> dict[str, Any]:
    fields = {key: parse_value(key, text) for key, text in parse_assignments(assignments).items()}
    if unknown := sorted(fields.keys() - ModelCard.model_fields.keys()):
        raise TTAError(f"A model card has no key {unknown[0]!r}: `napari-tta describe` lists them.")
    return fields | given(size=parse_size(size), normalize=normalize)


def parse_size(size: str | None) -> int | Literal["auto", "native"] | None:
    if size is None:
        return None
    if size in ("native", "auto"):
        return "native" if size == "native" else "auto"
    if not size.isdecimal():
        raise TTAError(f"--size takes a whole number, 'native' or 'auto', not {size!r}.")
    return int(size)


def progress_bar(*, estimates: bool = True) -> Progress:
    """Without `estimates`, the description is to say how far the work is."""
    console = Console(stderr=True)
    description, bar, *estimated = Progress.get_default_columns()
    columns = [description, bar, *estimated, MofNCompleteColumn()] if estimates else [description, bar]
    # Output that goes to a file or a pipe must stay there.
    return Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=sys.stdout.isatty()
    )
