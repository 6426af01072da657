"""All that decides a mask besides the checkpoint and the image, as a file."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from napari_tta.errors import NeedsTrust, explained
from napari_tta.io.atomic import write_text
from napari_tta.methods.catalogue import method_entry
from napari_tta.methods.settings import Preset, Settings
from napari_tta.models.card import CODE_FIELDS, ModelCard
from napari_tta.stored import Stored, read_json


class SettingsFile(Stored):
    method: str = "topotta"
    preset: Preset = "default"
    settings: dict[str, Any] = Field(default_factory=dict)
    """These replace the preset's values."""
    card: dict[str, Any] = Field(default_factory=dict)
    """These replace fields of the model's card, such as size and normalize."""
    axes: str | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        with explained(f"Cannot read the settings in {path.name}"):
            return cls.model_validate(read_json(path))

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=2) + "\n")

    def check_trust(self, trust: bool) -> None:
        """Settings files get passed around, so they may not name code unasked."""
        if not trust and (code := [str(self.card[key]) for key in CODE_FIELDS if self.card.get(key)]):
            raise NeedsTrust(f"The settings ask to run {' and '.join(code)}")

    @field_validator("card")
    @classmethod
    def _only_card_fields(cls, card: dict[str, Any]) -> dict[str, Any]:
        if unknown := sorted(card.keys() - ModelCard.model_fields.keys()):
            raise ValueError(f"should have only a model card's keys, and {unknown[0]!r} is none")
        return card

    def resolved(self) -> Settings:
        return method_entry(self.method).settings.of(self.preset, **self.settings)
