"""How a study's masks are made, in a form that can be sent to another process."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import napari_tta
from napari_tta.batch.digests import digest_of, file_digest
from napari_tta.batch.results.folder import Manifest
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.models.bundled import bundled_models
from napari_tta.models.card import CODE_FIELDS, PROSE_FIELDS, ModelCard
from napari_tta.models.sources import user_code

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter
    from napari_tta.models.model import Model
    from napari_tta.models.runtime.device import Precision


@dataclass(frozen=True)
class ModelReport:
    """What only a loaded model tells."""

    manifest: Manifest
    settings: SettingsFile
    card: ModelCard
    remarks: str


@dataclass(frozen=True)
class AdapterSpec:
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
        elif model not in bundled_models():
            model = str(Path(model).expanduser().absolute())
        code = {key: user_code.anchored(card[key], Path.cwd()) for key in CODE_FIELDS if card.get(key)}
        weights = self.weights and self.weights.expanduser().absolute()
        return replace(self, model=model, weights=weights, settings=self.settings.changed(card=card | code))

    def load(self) -> "Adapter":
        chosen = self.settings
        model = napari_tta.load_model(self.model, weights=self.weights, trust=self.trust, **chosen.card)
        values = chosen.resolved().model_dump()
        return napari_tta.Adapter(model, chosen.method, device=self.device, precision=self.precision, **values)

    def survey(self, adapter: "Adapter") -> ModelReport:
        wanted = self.settings.resolved()
        used = adapter.settings_file(self.settings.axes, wanted)
        manifest = Manifest(
            model=_model_digest(adapter.model),
            settings=digest_of(used.method, wanted.model_dump(exclude={"tile"}), used.axes, self.precision),
            tile=used.settings["tile"],
            tile_fits_memory=not wanted.tile,
        )
        remarks = " ".join([adapter.hardware.describe(), *adapter.notes])
        return ModelReport(manifest, used, adapter.model.card, remarks)


def _model_digest(model: "Model") -> str:
    """Of what was loaded, so a checkpoint may be moved but not changed."""
    import torch

    weights = hashlib.sha256()
    for tensor in model.module.state_dict().values():
        if isinstance(tensor, torch.Tensor):
            weights.update(tensor.contiguous().flatten().view(torch.uint8).numpy().data)
    card = model.card.model_dump(mode="json", exclude=set(PROSE_FIELDS), exclude_defaults=True)
    return digest_of(weights.hexdigest(), card | {key: _code_digest(card[key]) for key in CODE_FIELDS if key in card})


def _code_digest(reference: str) -> str:
    place, _, name = reference.rpartition(":")
    return digest_of(file_digest(Path(place)), name) if place.endswith(".py") and Path(place).exists() else reference
