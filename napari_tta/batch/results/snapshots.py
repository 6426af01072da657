"""A continual stream's state as a file of tensors and plain values, which is loaded without running code from it."""

import io
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_type_hints

import torch
from pydantic import ConfigDict, TypeAdapter, ValidationError

from napari_tta.engine.run import StreamState
from napari_tta.errors import explained
from napari_tta.io.atomic import atomically
from napari_tta.methods.catalogue import method_entry
from napari_tta.stored import Stored


class _Snapshot(Stored):
    """A snapshot file: a continual stream's state, with the hash of the images that led to it."""

    lineage: str
    device_type: str
    """The order of the flat weights depends on it."""
    images: int
    state: Any
    """The method's state, with each dataclass as a dict of its fields."""

    @classmethod
    def migrated(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if fields["format_version"] == 1:
            fields = fields | {"state": _without_class_names(fields.get("state"))}
        return super().migrated(fields)


def save_snapshot(path: Path, lineage: str, stream: StreamState, device: torch.device) -> None:
    snapshot = _Snapshot(lineage=lineage, device_type=device.type, images=stream.images, state=_plain(stream.state))
    # Through memory, because torch reports a full disk as a failed assertion.
    buffer = io.BytesIO()
    torch.save(dict(snapshot), buffer)
    with atomically(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_snapshot(path: Path, method: str, device: torch.device) -> tuple[str, StreamState] | None:
    """Its lineage and state. None if it is missing, damaged or unfit: the stream can be replayed instead."""
    try:
        stored = torch.load(path, map_location=device, weights_only=True)
    except Exception:
        return None
    with explained(f"Cannot resume from {path}"):
        snapshot = _Snapshot.model_validate(stored)
    if snapshot.device_type != device.type:
        return None
    try:
        return snapshot.lineage, StreamState(_state_reader(method).validate_python(snapshot.state), snapshot.images)
    except ValidationError:
        return None


def _state_reader(method: str) -> TypeAdapter:
    """A method declares the type of its state as what its `begin` returns."""
    state_type = get_type_hints(method_entry(method).load().begin)["return"]
    return TypeAdapter(state_type | None, config=ConfigDict(arbitrary_types_allowed=True, extra="forbid"))


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    # weights_only refuses NumPy's scalars.
    return value.item() if type(value).__module__ == "numpy" and not value.shape else value


def _without_class_names(value: Any) -> Any:
    """Version 1 stored a dataclass as {"module": ..., "class": ..., "parts": its fields}."""
    if isinstance(value, dict):
        return {key: _without_class_names(part) for key, part in value.get("parts", value).items()}
    return tuple(map(_without_class_names, value)) if isinstance(value, tuple | list) else value
