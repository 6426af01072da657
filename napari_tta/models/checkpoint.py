"""Checkpoint files to named tensors and back. Nothing in a file is ever run."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from napari_tta.errors import TTAError, explained
from napari_tta.io.atomic import atomically
from napari_tta.models.card import ModelCard

_CARD_KEY = "napari_tta.card"
_WRAPPER_KEYS = ("state_dict", "model_state_dict", "model")
_WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], ModelCard | None]:
    with explained(f"Cannot read {path.name} as a checkpoint"):
        with path.open("rb") as file:
            # A safetensors file is the length of its JSON header in eight bytes, then that header.
            is_safetensors = file.read(9)[8:] == b"{"
        if not is_safetensors:
            return _unwrapped(_unpickled(path), path), None
        with safe_open(path, framework="pt") as stored:
            tensors = {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118 - it is no mapping
            card = (stored.metadata() or {}).get(_CARD_KEY)
    with explained(f"Cannot read the model card of {path.name}"):
        return _unwrapped(tensors, path), ModelCard.model_validate_json(card) if card else None


def write_checkpoint(path: Path, tensors: Mapping[str, Tensor], card: ModelCard) -> None:
    if path.suffix != ".safetensors":
        raise TTAError(f"A checkpoint's name must end in .safetensors, unlike {path.name}.")
    copies = {
        key: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for key, tensor in tensors.items()
    }
    with atomically(path) as partial:
        partial.write_bytes(save(copies, metadata={_CARD_KEY: card.model_dump_json()}))


def _unpickled(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # torch's own message advises switching the protection off.
        raise TTAError(
            f"{path.name} is not a file of plain weights: save the network's state_dict() with torch or safetensors."
        ) from error


def _unwrapped(content: Any, path: Path) -> dict[str, Tensor]:
    if not isinstance(content, Mapping):
        content = {}
    for key in _WRAPPER_KEYS:
        if isinstance(content.get(key), Mapping):
            return _unwrapped(content[key], path)
    tensors = {str(key): value for key, value in content.items() if isinstance(value, Tensor)}
    if not tensors:
        raise TTAError(f"{path.name} holds no state dict.")
    for prefix in _WRAPPER_PREFIXES:
        if all(key.startswith(prefix) for key in tensors):
            return _unwrapped({key.removeprefix(prefix): value for key, value in tensors.items()}, path)
    return tensors
