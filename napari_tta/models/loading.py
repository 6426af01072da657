"""A path, a bundled name, a factory or a module to a model.

A card's fields come from the layout of the weights, the checkpoint, a card beside it and the user; the later wins.
"""

from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn

from napari_tta.errors import NeedsTrust, TTAError, explained
from napari_tta.models.architectures import architecture
from napari_tta.models.bundled import bundled_models
from napari_tta.models.card import CODE_FIELDS, RANGE_FIELDS, ModelCard, Normalization
from napari_tta.models.model import Model
from napari_tta.models.runtime.anatomy import CONVOLUTIONS, Anatomy, examine, kind_of_output
from napari_tta.models.runtime.torch_internals import uncompiled
from napari_tta.models.sources import user_code
from napari_tta.models.sources.card_file import card_path, is_stale, link_chain, read_card
from napari_tta.models.sources.checkpoint import Checkpoint, read_checkpoint
from napari_tta.models.sources.nnunet_folder import card_from_plans, find_checkpoint
from napari_tta.models.sources.weights import load_weights, recognise

Fields = dict[str, Any]


@torch.inference_mode(False)
def load_model(
    source: str | PathLike[str] | nn.Module,
    *,
    weights: str | PathLike[str] | None = None,
    trust: bool = False,
    size: int | Literal["auto", "native"] | None = None,
    normalize: Normalization | None = None,
    **card: Any,
) -> Model:
    """Load a checkpoint, an nnU-Net results folder or a bundled model; or a module or a factory with its `weights`.

    The other keywords replace fields of its card. `trust` lets code run that comes with the files.
    """
    overrides = card | {key: value for key, value in (("size", size), ("normalize", normalize)) if value is not None}
    module = source if isinstance(source, nn.Module) else None
    if isinstance(source, str) and user_code.is_reference(source):
        if weights is None:
            raise TTAError(f"{source} builds a network, but no weights were given for it.")
        overrides["factory"] = source
    elif not isinstance(source, nn.Module):
        if weights is not None:
            raise TTAError(f"Weights are given for a module or a file.py:factory, and {source} is neither.")
        weights = source
    overrides = _anchored(overrides, Path.cwd())
    path = None if weights is None else _locate(weights)
    checkpoint = read_checkpoint(path, trust=trust) if path else Checkpoint()
    stored, notes = _stored_fields(path, checkpoint) if path else ({}, ())
    module = checkpoint.module if module is None else module
    unused = {"factory"} if module is not None else set()
    if not trust and (
        code := [stored[key] for key in CODE_FIELDS if stored.get(key) and key not in {*overrides, *unused}]
    ):
        raise NeedsTrust(f"The model's card asks to run {' and '.join(code)}")

    fields, name = _merged(stored, overrides), path.name if path else "the network"
    with explained(f"Cannot load {name}"), torch.random.fork_rng(devices=[]):
        if module is None and not fields.get("factory"):
            parts = _known_network(fields, checkpoint, name)
        else:
            parts = _users_network(_own_copy(module, fields), fields, checkpoint, name)
    module, loaded, anatomy = parts
    if stored.get("format_version") == 1:  # Such a card knew no `auto`, so its silence meant the plain defaults.
        loaded = loaded.without_auto().changed(**{key: "auto" for key in overrides if overrides[key] == "auto"})
    return Model(module, loaded, anatomy, path, frozenset(stored), overrides, notes)


def _known_network(fields: Fields, checkpoint: Checkpoint, name: str) -> tuple[nn.Module, ModelCard, Anatomy]:
    if not all(fields.get(key) for key in ("architecture", "arguments", "dimensions", "channels", "outputs")):
        layout = recognise(checkpoint.tensors, name).model_dump()
        fields = _merged(layout, {key: value for key, value in fields.items() if key != "architecture"})
    card = ModelCard(**fields)
    module = architecture(str(card.architecture)).build(card).eval()
    load_weights(module, checkpoint.tensors, f"{name} does not fit a {card.architecture}")
    anatomy = examine(module, card)
    return module, card.changed(patch=card.patch or anatomy.fixed_shape), anatomy


def _users_network(
    module: nn.Module, fields: Fields, checkpoint: Checkpoint, name: str
) -> tuple[nn.Module, ModelCard, Anatomy]:
    if checkpoint.tensors:
        load_weights(module, checkpoint.tensors, f"{name} does not fit the network")
    # The other fields depend on the number of outputs, and wait until that is known.
    needed = ("dimensions", "channels", "patch", "output", "bottleneck")
    found = _input_of(module) | {key: fields[key] for key in needed if key in fields}
    probing = ModelCard(outputs=1, **found)
    anatomy = examine(module, probing)
    found |= kind_of_output(module, probing, anatomy)
    measured = {"architecture": None, "outputs": anatomy.outputs, "patch": probing.patch or anatomy.fixed_shape}
    return (module, ModelCard.model_validate(found | fields | measured), anatomy)


def _locate(source: str | PathLike[str]) -> Path:
    path = bundled_models(earlier=True).get(str(source), Path(source).expanduser()).absolute()
    path = find_checkpoint(path) or path
    if not path.is_file():
        names = ", ".join(bundled_models())
        raise TTAError(f"{source} is not a file, an nnU-Net results folder or a bundled model ({names}).")
    return path


def _stored_fields(path: Path, checkpoint: Checkpoint) -> tuple[Fields, tuple[str, ...]]:
    """From the plans, the checkpoint and the card beside it; and a note if that card is passed over."""
    # An adapted checkpoint has its own card, wherever it was saved.
    planned = card_from_plans(path).model_dump() if not checkpoint.card and find_checkpoint(path) else {}
    inside, beside = _anchored(planned | checkpoint.card, link_chain(path)[-1].parent), card_path(path)
    if is_stale(path):
        return inside, (f"{beside.name} was written for an earlier {path.name}, so the card inside that is used.",)
    return _merged(inside, _anchored(read_card(path), link_chain(beside)[-1].parent)), ()


def _anchored(fields: Fields, folder: Path) -> Fields:
    return fields | {key: user_code.anchored(fields[key], folder) for key in CODE_FIELDS if fields.get(key)}


def _merged(earlier: Fields, later: Fields) -> Fields:
    merged = earlier | later
    if later.get("factory") not in (None, earlier.get("factory")):
        merged["arguments"] = later.get("arguments", {})
    elif isinstance(earlier.get("arguments"), dict) and isinstance(later.get("arguments"), dict):
        merged["arguments"] = earlier["arguments"] | later["arguments"]
    if (size := later.get("size", later.get("zoom") and "native")) in ("native", "auto"):
        merged |= {"size": size if size == "auto" else None, "spacing": later.get("spacing"), "zoom": later.get("zoom")}
    if later.get("normalize") == "auto":
        merged = {key: value for key, value in merged.items() if key in later or key not in RANGE_FIELDS}
    return merged


def _own_copy(module: nn.Module | None, fields: Fields) -> nn.Module:
    built = (
        deepcopy(module) if module is not None else user_code.resolve(fields["factory"])(**fields.get("arguments", {}))
    )
    if isinstance(built, torch.jit.ScriptModule) or not isinstance(built, nn.Module):
        raise TTAError(f"Adaptation needs a plain torch.nn.Module, not a {type(built).__name__}.")
    # A compiled module would not notice the changes that methods make to its layers.
    built = uncompiled(built.module if isinstance(built, nn.DataParallel) else built)
    return built.cpu().float().eval()


def _input_of(module: nn.Module) -> Fields:
    """The dimensions and channels of the network's first convolution."""
    first = next((layer for layer in module.modules() if isinstance(layer, CONVOLUTIONS)), None)
    return {} if first is None else {"dimensions": len(first.kernel_size), "channels": first.in_channels}
