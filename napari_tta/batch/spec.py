"""How a study's masks are made, in a form that can be sent to another process."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import napari_tta
from napari_tta.batch.digests import digest_of, file_digest
from napari_tta.batch.results.folder import Manifest
from napari_tta.engine.settings_file import SettingsFile, card_defaults
from napari_tta.models.bundled import bundled_models
from napari_tta.models.card import CODE_FIELDS, PROSE_FIELDS, ModelCard
from napari_tta.models.sources import user_code

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter
    from napari_tta.models.model import Model
    from napari_tta.models.runtime.device import Precision


@dataclass(frozen=True)
class ModelReport:
    """What a study needs to know of the loaded model, which may be in another process."""

    weights_digest: str
    card: ModelCard
    code_digests: dict[str, str]
    """For each of the card's fields that names code."""
    overrides: dict[str, Any]
    """The card's fields that the user gave."""
    tile: int
    """The user's, or else the largest that fits in memory."""
    remarks: str
    """For the user: the device, and how the method runs on this network."""

    def digest(self, version: int) -> str:
        """Of the weights and of what the card changes in that format version's defaults, so the files may move."""
        defaults = card_defaults(version)
        card = self.card.model_dump(mode="json", exclude={"format_version", *PROSE_FIELDS})
        changes = {name: value for name, value in card.items() if name not in defaults or value != defaults[name]}
        return digest_of(self.weights_digest, changes | self.code_digests)


@dataclass(frozen=True)
class AdapterSpec:
    """The arguments from which any process builds the same `Adapter`."""

    model: str
    settings: SettingsFile
    weights: Path | None = None
    trust: bool = False
    device: str = "auto"
    precision: "Precision" = "auto"

    def anchored(self) -> Self:
        """With absolute paths, for a process that has another working folder."""
        model, card = self.model, self.settings.card
        if user_code.is_reference(model):
            model = user_code.anchored(model, Path.cwd())
        elif model not in bundled_models(earlier=True):
            model = str(Path(model).expanduser().absolute())
        code = {key: user_code.anchored(card[key], Path.cwd()) for key in CODE_FIELDS if card.get(key)}
        weights = self.weights and self.weights.expanduser().absolute()
        return replace(self, model=model, weights=weights, settings=self.settings.changed(card=card | code))

    def load(self) -> "Adapter":
        chosen = self.settings
        model = napari_tta.load_model(self.model, weights=self.weights, trust=self.trust, **chosen.card)
        if assumed := chosen.assumed_card(model):
            model = replace(model, card=model.card.changed(**assumed))
        values = chosen.resolved().model_dump()
        adapter = napari_tta.Adapter(model, chosen.method, device=self.device, precision=self.precision, **values)
        adapter.study_calibration = chosen.calibration
        return adapter

    def report_on(self, adapter: "Adapter") -> ModelReport:
        model, used = adapter.model, adapter.settings_file(settings=self.settings.resolved())
        code = {key: _code_digest(reference) for key in CODE_FIELDS if (reference := getattr(model.card, key))}
        remarks = " ".join([adapter.hardware.describe(), *adapter.notes])
        return ModelReport(_weights_digest(model), model.card, code, used.card, used.settings["tile"], remarks)

    def manifest(self, model: ModelReport, version: int) -> Manifest:
        """With the hashes that a study of that format version has for this model and these settings."""
        return Manifest(
            format_version=version,
            model=model.digest(version),
            settings=self.settings_digest(version),
            tile=model.tile,
            tile_fits_memory=not self.settings.resolved().tile,
            calibration=self.settings.calibration,
        )

    def settings_digest(self, version: int) -> str:
        values = {name: value for name, value in self.settings.values_in(version).items() if name != "tile"}
        channel = [] if self.settings.channel is None else [str(self.settings.channel).casefold()]
        return digest_of(self.settings.method, values, self.settings.axes, self.precision, *channel)


def _weights_digest(model: "Model") -> str:
    import torch

    weights = hashlib.sha256()
    for tensor in model.module.state_dict().values():
        if isinstance(tensor, torch.Tensor):
            weights.update(tensor.contiguous().flatten().view(torch.uint8).numpy().data)
    return weights.hexdigest()


def _code_digest(reference: str) -> str:
    place, _, name = reference.rpartition(":")
    return digest_of(file_digest(Path(place)), name) if place.endswith(".py") and Path(place).exists() else reference
