"""Which measures have a unit, and how a table's header states it."""

from collections.abc import Mapping
from typing import Any

from napari_tta.io.units import convert_length

PIXELS, UNNAMED = "px", "units"
"""The unit of a mask without a spacing, and of one whose spacing has no stated unit."""

_POWERS = {
    **dict.fromkeys(("length", "mean_diameter", "mask_diameter", "path_distance", "radius"), 1),
    **dict.fromkeys(("area", "field_area"), 2),
    **dict.fromkeys(("volume", "field_volume"), 3),
}
_IN_ASCII = {"µm": "um", "Å": "angstrom"}


def power_of(measure: str, ndim: int) -> int:
    """The power of the unit of length in which a measure is given; 0 for a count or a ratio."""
    return 1 - ndim if measure == "length_density" else _POWERS.get(measure, 0)


def with_units(measures: Mapping[str, Any], ndim: int, unit: str, wanted: str) -> dict[str, Any]:
    """The measures in the wanted unit, under headers such as "length_um" and "length_density_per_mm2"."""
    scale, name = 1 if unit == wanted else convert_length(1, unit, wanted), _IN_ASCII.get(wanted, wanted)
    stated = {}
    for key, value in measures.items():
        if power := power_of(key, ndim):
            stated[f"{key}_{'per_' * (power < 0)}{name}{abs(power) if abs(power) > 1 else ''}"] = value * scale**power
        else:
            stated[key] = wanted if key == "unit" else value
    return stated
