"""The methods and settings that are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from napari_tta.errors import TTAError
from napari_tta.methods.catalogue import method_entry
from napari_tta.methods.settings import Settings


@dataclass(frozen=True)
class Candidate:
    """A method with its settings: one row of a comparison's table."""

    name: str
    """As the user wrote it."""
    method: str
    settings: Settings


def candidates_of(wanted: Sequence[tuple[str, str, Mapping[str, Any]]], shared: Mapping[str, Any]) -> list[Candidate]:
    """From each one's name, method and own values. `shared` values, a preset among them, go to all that have them."""
    candidates: list[Candidate] = []
    unused = set(shared) - {"preset"}
    for name, method, own in wanted:
        if any(name == earlier.name for earlier in candidates):
            raise TTAError(f"The method {name} is given twice.")
        kind = method_entry(method).settings
        values = {key: value for key, value in shared.items() if key in (*kind.model_fields, "preset")} | dict(own)
        candidates.append(Candidate(name, method, kind.of(values.pop("preset", "default"), **values)))
        unused -= kind.model_fields.keys()
    if unused:
        raise TTAError(f"None of these methods has a setting {min(unused)!r}.")
    return candidates
