"""What is scored: each label value, or groups of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_tta.errors import TTAError
from napari_tta.io.labels import WHITES, foreground_values, is_binary, read_labels

MEAN = "mean"
"""The name of the mean over all regions."""

Groups = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Regions:
    """The parts of a mask that each get a score: named groups of label values."""

    groups: Groups
    values: tuple[int, ...]
    """All that occur besides the background's 0. With only one, whatever is not 0 counts as it."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, predicted: set[int], true: set[int], groups: Groups) -> "Regions":
        """From the foreground values of all predictions and of all labels."""
        if not true:
            raise TTAError("The labels are all background.")
        if is_binary(predicted) and is_binary(true):
            differ = predicted and predicted != true and not predicted | true <= WHITES
            note = f"The predictions' value {_listed(predicted)} is taken to mean the labels' {_listed(true)}."
            _check_groups(groups, true | predicted)
            return cls(dict.fromkeys(groups or ["foreground"], (1,)), (1,), (note,) if differ else ())
        if foreign := predicted - true - {value for group in groups.values() for value in group}:
            raise TTAError(
                f"The predictions have the values {_listed(predicted)}, but no label has {_listed(foreign)} "
                f"(they have {_listed(true)}): say which belong together with --group NAME=VALUE,VALUE."
            )
        _check_groups(groups, true | predicted)
        groups = groups or {str(value): (value,) for value in sorted(true)}
        missed = [name for name, group in groups.items() if not predicted & set(group)]
        notes = tuple(f"No prediction holds any pixel of the region {name}." for name in missed)
        return cls(groups, tuple(sorted(true | predicted)), notes)

    def unified(self, mask: np.ndarray) -> np.ndarray:
        return (mask != 0).astype(np.uint8) if len(self.values) == 1 else mask


def parse_groups(texts: Iterable[str]) -> Groups:
    groups: dict[str, tuple[int, ...]] = {}
    for text in texts:
        name, _, values = (part.strip() for part in text.partition("="))
        parts = [part.strip() for part in values.split(",")]
        if not name or not all(part.isdecimal() and int(part) for part in parts):
            raise TTAError(f"A group is a name and label values above 0, as in WT=1,2,4, unlike {text!r}.")
        if name in (*groups, MEAN):
            raise TTAError(f"The name {name!r} is taken: give the group another.")
        groups[name] = tuple(map(int, parts))
    return groups


def values_in(paths: Iterable[Path]) -> set[int]:
    """The foreground values of all these mask files."""
    return foreground_values(map(read_labels, paths))


def _check_groups(groups: Groups, present: set[int]) -> None:
    for name, group in groups.items():
        if not present & set(group):
            raise TTAError(f"No mask has any value of the group {name}: they have {_listed(present)}.")


def _listed(values: set[int]) -> str:
    return ", ".join(map(str, sorted(values)))
