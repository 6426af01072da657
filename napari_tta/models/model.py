"""A network with its card."""

from dataclasses import dataclass, field, replace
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
    has_card: bool = False
    """Whether the card came with the checkpoint, or is only what its layout suggests."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """What the user has changed of the checkpoint's own card."""

    def with_card(self, **changes: Any) -> Self:
        """The same network with another card. None leaves a field as it is, and the size "native" removes the size."""
        given = {key: value for key, value in changes.items() if value is not None}
        fields = given | ({"size": None} if given.get("size") == "native" else {})
        with explained("The model's options are wrong"):
            return replace(self, card=self.card.changed(**fields), overrides=self.overrides | given)
