"""The base of every JSON document that users keep."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, PositiveInt, model_validator

FORMAT_VERSION = 2
PACKAGE_VERSION = "0.2.0"
"""As in pyproject.toml. The metadata of an editable install would go stale."""


def read_json(path: Path) -> Any:
    """A file that may have been edited by hand, in which a key that stands twice is a slip."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise ValueError(f"{repeated[0]} is given twice")
        return dict(pairs)

    return json.loads(path.read_bytes(), object_pairs_hook=without_repeats)


class Stored(BaseModel):
    """A document with a format version, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format_version: PositiveInt = FORMAT_VERSION

    @model_validator(mode="before")
    @classmethod
    def _from_any_version(cls, fields: Any) -> Any:
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(f"it has format version {version}, which needs a newer napari-tta")
        return cls.migrated(fields) if version in range(1, FORMAT_VERSION) else fields

    @classmethod
    def migrated(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of an older version's document, as this version takes them."""
        return fields | {"format_version": FORMAT_VERSION}

    def changed(self, **changes: Any) -> Self:
        """A validated copy with some fields replaced."""
        return self.model_validate(self.model_dump() | changes)
