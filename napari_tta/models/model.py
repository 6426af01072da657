"""A network with its card."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from napari_tta.errors import explained
from napari_tta.io.atomic import atomically
from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.anatomy import Anatomy
from napari_tta.models.sources.card_file import write_card
from napari_tta.models.sources.checkpoint import write_checkpoint


@dataclass(frozen=True, eq=False)
class Model:
    """A loaded network, with its card and what is known of its layers."""

    module: nn.Module
    """On the CPU, in evaluation mode; nothing changes it."""
    card: ModelCard
    anatomy: Anatomy
    path: Path | None = None
    stored: frozenset[str] = frozenset()
    """The card's fields that came with the checkpoint."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """The fields that the user gave. Those that neither names are assumptions."""
    notes: tuple[str, ...] = ()
    """What the user should know of how it was loaded."""

    @property
    def can_be_rebuilt(self) -> bool:
        """Whether its card says how to build the network. Otherwise that came as a module or in a pickle."""
        return bool(self.card.architecture or self.card.factory)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the weights and the card as .safetensors; or, as .pt, the pickled network with its card beside it."""
        path = Path(path).expanduser()
        if self.can_be_rebuilt or path.suffix != ".pt":
            write_checkpoint(path, self.module.state_dict(), self.card)
            return
        with explained(f"Cannot write {path}"), atomically(path) as unfinished:
            torch.save(self.module, unfinished)
        write_card(path, self.card)
