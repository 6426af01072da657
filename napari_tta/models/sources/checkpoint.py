"""Checkpoint files, told by their content, to named tensors and back. Nothing in a file runs unless it is trusted."""

import json
import pickle
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from napari_tta.errors import NeedsTrust, TTAError, explained
from napari_tta.io.atomic import atomically
from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.torch_internals import uncompiled_key
from napari_tta.models.sources.card_file import CARD_KEY, is_safetensors, metadata_for, metadata_of
from napari_tta.models.sources.torch_file import StandIn, TorchFile

_WRAPPER_KEYS = ("state_dict", "model_state_dict", "network_weights", "model_state", "model", "net")
# What a training loop keeps beside its network. Anything else may be a part of it, and is never dropped.
_BYSTANDER = re.compile(r"(^|_)(ema|teacher|source_model|loss|criterion|metrics?)(_|$)")
_EXPORT_INSTEAD = "which cannot be adapted: save the network's state_dict() with torch.save or safetensors instead"


@dataclass(frozen=True)
class Checkpoint:
    """What a checkpoint file holds: a state dict with any card, or else a pickled network."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    card: dict[str, Any] = field(default_factory=dict)
    """The fields of a model card that the file holds."""
    module: nn.Module | None = None


def read_checkpoint(path: Path, *, trust: bool = False) -> Checkpoint:
    with explained(f"Cannot read {path.name} as a checkpoint"), path.open("rb") as file:
        if is_safetensors(path):
            return Checkpoint(load_file(path), json.loads(metadata_of(path).get(CARD_KEY, "{}")))
        _refuse_other_formats(path)
        stored = TorchFile(file)
        content = _network_in(stored.content)
        if not (isinstance(content, StandIn) and not content):
            return _state_dict_in(content, stored.tensor, path)
        if not trust:
            raise NeedsTrust(f"{path.name} holds a pickled network or other objects, and opening it runs their code")
        file.seek(0)
        load = pickle.load if stored.is_plain_pickle else partial(torch.load, map_location="cpu", weights_only=False)
        content = _network_in(load(file))
    if isinstance(content, nn.Module):
        return Checkpoint(module=content.module if isinstance(content, nn.DataParallel) else content)
    return _state_dict_in(content, lambda value: value if isinstance(value, Tensor) else None, path)


def _state_dict_in(content: Any, as_tensor: Callable[[Any], Tensor | None], path: Path) -> Checkpoint:
    entries = content if isinstance(content, Mapping) else {}
    tensors = {str(key): tensor for key, value in entries.items() if (tensor := as_tensor(value)) is not None}
    if not tensors:
        raise TTAError(f"{path.name} holds no state dict.")
    values = entries.get("mask_values")  # milesial's U-Net keeps its label values here.
    are_labels = isinstance(values, list) and all(type(value) is int for value in values)
    return Checkpoint(tensors, {"label_values": values} if are_labels else {})


def write_checkpoint(path: Path, tensors: Mapping[str, Tensor], card: ModelCard) -> None:
    if path.suffix != ".safetensors":
        raise TTAError(f"A checkpoint's name must end in .safetensors, unlike {path.name}.")
    copies = {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in tensors.items()}
    with atomically(path) as unfinished:
        unfinished.write_bytes(save(copies, metadata=metadata_for(path, card)))


def unwrappings(tensors: dict[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    """The tensors as they are, and then without one wrapper's prefix after another, such as `module.`."""
    tensors = {uncompiled_key(key): value for key, value in tensors.items()}
    while True:
        own = {key: value for key, value in tensors.items() if not _BYSTANDER.search(key.partition(".")[0])} or tensors
        yield own
        if len(own) < len(tensors):
            yield tensors
        if len({key.partition(".")[0] for key in own}) > 1 or not all("." in key for key in own):
            return
        tensors = {key.partition(".")[2]: value for key, value in own.items()}


def _refuse_other_formats(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(3)
    if start[:2] == b"PK":
        with zipfile.ZipFile(path) as archive:
            names = {Path(name).name for name in archive.namelist()}
        if "constants.pkl" in names:
            raise TTAError(f"{path.name} is TorchScript, {_EXPORT_INSTEAD}.")
        if names & {"archive_format", "serialized_exported_program.json"}:
            raise TTAError(f"{path.name} is an exported program (.pt2), {_EXPORT_INSTEAD}.")
    elif re.match(b"\x08.[\x12\x3a]", start, re.DOTALL):  # The first two fields of its protocol buffer.
        raise TTAError(f"{path.name} is an ONNX model, {_EXPORT_INSTEAD}.")
    elif start[:1] != pickle.PROTO:
        raise TTAError(f"{path.name} is neither a torch nor a safetensors file.")


def _network_in(content: Any) -> Any:
    """The state dict or the module, within whatever a training loop has put around it."""
    if not isinstance(content, Mapping) or _is_state_dict(content):
        return content
    for key in _WRAPPER_KEYS:
        if isinstance(content.get(key), Mapping | nn.Module):
            return _network_in(content[key])
    others = [value for key, value in content.items() if _is_state_dict(value) and not _BYSTANDER.search(str(key))]
    return others[0] if len(others) == 1 else content


def _is_state_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and any(str(key).endswith(".weight") for key in value)
