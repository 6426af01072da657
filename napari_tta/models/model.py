"""A network with its card."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.anatomy import Anatomy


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
