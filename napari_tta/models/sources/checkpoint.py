"""Checkpoint files, told by their content, to named tensors and back. Nothing in a file runs unless it is trusted."""

import json
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from napari_tta.errors import NeedsTrust, TTAError, explained
from napari_tta.io.atomic import atomically
from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.torch_internals import uncompiled_key

_CARD_KEY = "napari_tta.card"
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
    with explained(f"Cannot read {path.name} as a checkpoint"):
        with path.open("rb") as file:
            start = file.read(9)
        # A safetensors file is the length of its JSON header in eight bytes, then that header.
        if start[8:] == b"{":
            with safe_open(path, framework="pt") as stored:
                tensors = {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118 - it is no mapping
                return Checkpoint(tensors, json.loads((stored.metadata() or {}).get(_CARD_KEY, "{}")))
        _refuse_other_formats(path, start)
        content = _network_in(_unpickled_inertly(path))
        if isinstance(content, _Inert):
            if not trust:
                raise NeedsTrust(
                    f"{path.name} holds a pickled network or other objects, and opening it runs their code"
                )
            with path.open("rb") as file:
                content = _network_in(torch.load(file, map_location="cpu", weights_only=False))
    if isinstance(content, nn.Module):
        return Checkpoint(module=content.module if isinstance(content, nn.DataParallel) else content)
    entries = content if isinstance(content, Mapping) else {}
    tensors = {str(key): value for key, value in entries.items() if isinstance(value, Tensor)}
    if not tensors:
        raise TTAError(f"{path.name} holds no state dict.")
    values = entries.get("mask_values")  # milesial's U-Net keeps its label values here.
    are_labels = isinstance(values, list) and all(type(value) is int for value in values)
    return Checkpoint(tensors, {"label_values": values} if are_labels else {})


def write_checkpoint(path: Path, tensors: Mapping[str, Tensor], card: ModelCard) -> None:
    if path.suffix != ".safetensors":
        raise TTAError(f"A checkpoint's name must end in .safetensors, unlike {path.name}.")
    copies = {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in tensors.items()}
    with atomically(path) as partial:
        partial.write_bytes(save(copies, metadata={_CARD_KEY: card.model_dump_json()}))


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


def _refuse_other_formats(path: Path, start: bytes) -> None:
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


class _Inert:
    """Stands in for every class and function that a file names: numpy scalars, configurations, whole networks."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def _unpickled_inertly(path: Path) -> Any:
    with path.open("rb") as file:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(file) if zipfile.is_zipfile(path) else []
        file.seek(0)
        # torch fills only real dicts with items, as Lightning's AttributeDict needs.
        stand_ins: list[Any] = [(OrderedDict if name.endswith("AttributeDict") else _Inert, name) for name in names]
        try:
            with torch.serialization.safe_globals(stand_ins):
                return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            return _Inert()


def _network_in(content: Any) -> Any:
    """The state dict or the module, within whatever a training loop has put around it."""
    for key in _WRAPPER_KEYS if isinstance(content, Mapping) else ():
        if isinstance(content.get(key), Mapping | nn.Module | _Inert):
            return _network_in(content[key])
    return content
