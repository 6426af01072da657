"""All that decides a mask besides the checkpoint and the image, as a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

from pydantic import Field, TypeAdapter, field_validator

from napari_tta.calibration.study import StudyCalibration
from napari_tta.errors import NeedsTrust, explained
from napari_tta.io.atomic import write_text
from napari_tta.io.scan import Channel
from napari_tta.methods.catalogue import method_entry
from napari_tta.methods.settings import Preset, Settings
from napari_tta.models.card import CODE_FIELDS, ModelCard
from napari_tta.stored import FORMAT_VERSION, Stored, read_json
from napari_tta.stored.releases import RELEASES

if TYPE_CHECKING:
    from napari_tta.models.model import Model


class SettingsFile(Stored):
    """A method with its settings, changes to the model card, the axes and the channel.

    What it leaves out comes from the presets and the card's defaults of its own `format_version`.
    """

    method: str = "topotta"
    preset: Preset = "default"
    settings: dict[str, Any] = Field(default_factory=dict)
    """These replace the preset's values."""
    card: dict[str, Any] = Field(default_factory=dict)
    """These replace fields of the model's card, such as size and normalize."""
    axes: str | None = None
    channel: Channel | None = None
    """The one channel of each image to segment."""
    calibration: StudyCalibration | None = None
    """What a study chose once for all its images that are alike."""

    @classmethod
    def from_nearest_preset(
        cls,
        method: str,
        settings: Settings,
        *,
        card: dict[str, Any] | None = None,
        axes: str | None = None,
        channel: Channel | None = None,
    ) -> Self:
        """States only what differs from a preset, as a command does, so it resumes a study begun with older presets."""
        changes = {preset: settings.differences_from(preset) for preset in get_args(Preset)}
        nearest = min(changes, key=lambda preset: len(changes[preset]))
        return cls(
            method=method, preset=nearest, settings=changes[nearest], card=card or {}, axes=axes, channel=channel
        )

    @classmethod
    def migrated(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """It keeps its version, which says whose presets it means."""
        return fields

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
        """Today's settings. In an older file, those added since are as under `paper`, and those removed are ignored."""
        kind = method_entry(self.method).settings
        values = _preset(self.format_version, self.method, self.preset)
        removed = values.keys() - kind.model_fields.keys()
        stated = self.settings if self.format_version == 1 else kind.with_implied(self.settings)
        return kind.of("paper", **{name: one for name, one in (values | stated).items() if name not in removed})

    def values_in(self, version: int) -> dict[str, Any]:
        """Every setting that a format version had, and those added since that are not as under `paper`."""
        today, paper = self.resolved().model_dump(), _preset(FORMAT_VERSION, self.method, "paper")
        then = _preset(version, self.method, self.preset)
        with explained("A setting is wrong"):
            removed = {
                name: TypeAdapter(type(value)).validate_python(self.settings.get(name, value))
                for name, value in then.items()
                if name not in today
            }
        return {name: value for name, value in today.items() if name in then or value != paper[name]} | removed

    def assumed_card(self, model: "Model") -> dict[str, Any]:
        """This version's defaults for the fields that nothing has given the model, where today's are others."""
        then, today = card_defaults(self.format_version), card_defaults(FORMAT_VERSION)
        then["normalize"] = model.card.customary_normalization if then["normalize"] == "dtype" else then["normalize"]
        card, given = model.card.model_dump(mode="json"), {*model.stored, *model.overrides}
        return {name: then[name] for name in today if name not in given and card[name] == today[name] != then[name]}


def card_defaults(version: int) -> dict[str, Any]:
    """As JSON. A field that was added after that format version has the default that it came with."""
    optional = {name: field.default for name, field in ModelCard.model_fields.items() if not field.is_required()}
    defaults = TypeAdapter(dict).dump_python(optional, mode="json")
    for older in reversed(range(version, FORMAT_VERSION)):
        defaults |= RELEASES[older].card
    return defaults


def _preset(version: int, method: str, preset: Preset) -> dict[str, Any]:
    if version < FORMAT_VERSION and method in RELEASES[version].methods:
        return RELEASES[version].preset(method, preset)
    return method_entry(method).settings.of(preset).model_dump()
