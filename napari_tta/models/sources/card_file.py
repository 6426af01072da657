"""A model card as a file beside its checkpoint."""

from pathlib import Path
from typing import Any

from napari_tta.errors import explained
from napari_tta.io.atomic import write_text
from napari_tta.models.card import ModelCard
from napari_tta.stored import read_json


def card_path(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name}.card.json")


def read_card(checkpoint: Path) -> dict[str, Any]:
    """The fields that the file gives, which may be any few; none if there is no file."""
    path = card_path(checkpoint)
    with explained(f"Cannot read {path.name}"):
        return dict(read_json(path)) if path.exists() else {}


def write_card(checkpoint: Path, card: ModelCard) -> None:
    write_text(card_path(checkpoint), card.model_dump_json(indent=2) + "\n")
