"""napari-tta describe"""

from typing import Annotated

from rich.console import Console
from rich.table import Column, Table
from typer import Argument, Option, echo

from napari_tta.cli import options
from napari_tta.errors import TTAError
from napari_tta.models.description import facts_of, summary_of
from napari_tta.models.sources.card_file import card_path, write_card


def describe(
    model: Annotated[str, Argument(help=options.MODEL_HELP)],
    size: options.Size = None,
    normalize: options.Normalize = None,
    card: options.Card = None,
    weights: options.Weights = None,
    trust: options.Trust = False,
    save_card: Annotated[bool, Option("--save-card", help="Save the card beside the checkpoint.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Show what is known of a model, and what is only assumed."""
    fields = options.parse_card(card, size, normalize)

    from napari_tta import load_model

    loaded = load_model(model, weights=weights, trust=trust, **fields)
    table = Table(
        Column("Key", no_wrap=True), Column("Value", overflow="fold"), Column("From", no_wrap=True), "Meaning"
    )
    for fact in facts_of(loaded):
        table.add_row(fact.name, fact.text, fact.source, fact.help)
    echo(summary_of(loaded))
    Console(markup=False, highlight=False, emoji=False).print(table)
    if save_card and loaded.path:
        if card_path(loaded.path).exists() and not overwrite:
            raise TTAError(f"{card_path(loaded.path)} exists: pass --overwrite to replace it.")
        write_card(loaded.path, loaded.card)
        echo(f"Saved {card_path(loaded.path)}")
