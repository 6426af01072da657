"""A network with its card."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from torch import nn

from napari_tta.errors import explained
from napari_tta.models.anatomy import Anatomy
from napari_tta.models.card import ModelCard


@dataclass(frozen=True, eq=False)
class Model:
    module: nn.Module
    """On the CPU, in evaluation mode; nothing changes it."""
    card: ModelCard
    anatomy: Anatomy
    path: Path | None = None

    def with_card(self, **changes: Any) -> Self:
        """The same network with another card. None leaves a field as it is, and the size "native" removes the size."""
        given = {key: value for key, value in changes.items() if value is not None}
        if given.get("size") == "native":
            given["size"] = None
        with explained("The model's options are wrong"):
            return replace(self, card=self.card.changed(**given))
