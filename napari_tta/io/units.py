"""Units of length and time, as image files and napari spell them."""

_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "nm": 1e-9, "Å": 1e-10, "inch": 0.0254}
_SPELLINGS = {unit.casefold(): unit for unit in _METRES} | {
    "meter": "m",
    "centimeter": "cm",
    "millimeter": "mm",
    "micrometer": "µm",
    "micron": "µm",
    "microns": "µm",
    "um": "µm",
    r"\u00b5m": "µm",  # ImageJ writes the escape itself.
    "nanometer": "nm",
    "angstrom": "Å",
    "inches": "inch",
}
_SECONDS = dict.fromkeys(("µs", "usec", "microsecond"), 1e-6) | dict.fromkeys(("ms", "msec", "millisecond"), 1e-3)
_SECONDS |= dict.fromkeys(("min", "minute"), 60.0) | dict.fromkeys(("h", "hour"), 3600.0)


def seconds_in(unit: object) -> float:
    """An unknown unit of time is taken for a second."""
    return _SECONDS.get(str(unit), 1.0)


def length_unit(spelling: object) -> str | None:
    """Our name for a unit of length, or None for anything else, such as pixels."""
    return _SPELLINGS.get(str(spelling).casefold())


def convert_length(value: float, unit: str, wanted: str) -> float:
    return value * _METRES[unit] / _METRES[wanted]
