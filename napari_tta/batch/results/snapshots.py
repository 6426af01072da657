"""A continual stream's state as a file of tensors and plain values, which is loaded without running code from it."""

import io
import sys
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import torch

from napari_tta.engine.run import StreamState
from napari_tta.errors import explained
from napari_tta.io.atomic import atomically
from napari_tta.stored import Stored

_HOME_OF_STATES = "napari_tta.methods."


class _Snapshot(Stored):
    lineage: str
    device_type: str
    """The order of the flat weights depends on it."""
    images: int
    state: Any


def save_snapshot(path: Path, lineage: str, carried: StreamState, device: torch.device) -> None:
    snapshot = _Snapshot(lineage=lineage, device_type=device.type, images=carried.images, state=_plain(carried.state))
    # Through memory, because torch reports a full disk as a failed assertion.
    buffer = io.BytesIO()
    torch.save(dict(snapshot), buffer)
    with atomically(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_snapshot(path: Path, device: torch.device) -> tuple[str, StreamState] | None:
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
        return snapshot.lineage, StreamState(_rebuilt(snapshot.state), snapshot.images)
    except (AttributeError, KeyError, TypeError):
        return None


def _plain(value: Any) -> Any:
    if _is_structure(kind := type(value)):
        names = [field.name for field in fields(value) if field.init] if is_dataclass(value) else value._fields
        parts = {name: _plain(getattr(value, name)) for name in names}
        return {"module": kind.__module__, "class": kind.__name__, "parts": parts}
    if isinstance(value, dict):
        return {"parts": {key: _plain(part) for key, part in value.items()}}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    # weights_only refuses NumPy's scalars.
    return value.item() if kind.__module__ == "numpy" and not value.shape else value


def _rebuilt(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map(_rebuilt, value))
    if not isinstance(value, dict):
        return value
    parts = {key: _rebuilt(part) for key, part in value["parts"].items()}
    if "class" not in value:
        return parts
    # Nothing is imported: the method in use has already loaded the classes of its state.
    kind = vars(sys.modules[value["module"]])[value["class"]]
    if not (_is_structure(kind) and kind.__module__.startswith(_HOME_OF_STATES)):
        raise TypeError(f"{kind} is not part of a method's state")
    return kind(**parts)


def _is_structure(kind: Any) -> bool:
    return isinstance(kind, type) and (is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields")))
