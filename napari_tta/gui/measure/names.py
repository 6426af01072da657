"""The measures' names and values, as people read them."""

import math
from typing import Any

from napari_tta.analysis.tracing.headers import power_of

HELP = {
    "length": "Along the centrelines.",
    "branch_points": "Places where three or more branches meet.",
    "tips": "Free ends, other than those at the image's border.",
    "branches": "Stretches between two branch points or tips.",
    "pieces": "Parts of the mask that do not touch each other.",
    "loops": "Closed rings in the centrelines.",
    "mean_diameter": "From the image's brightness across the branch where there is an image, and else from the mask.",
    "mask_diameter": "The mask's width, which follows the labels that the model was trained on.",
    "tortuosity": "The length over the straight distance between the ends. A straight branch has 1.",
    "length_density": "The length over the area or volume that was looked at.",
    "strahler_order": "1 for a twig. Where two branches of one order meet, the order rises by 1.",
    "path_distance": "From the root, along the branches.",
}
_SUPERSCRIPTS = str.maketrans("-23", "⁻²³")


def title_of(measure: str, unit: str, ndim: int) -> str:
    """Such as "Area (µm²)"."""
    title, power = measure.replace("_", " ").capitalize(), power_of(measure, ndim)
    exponent = "" if power == 1 else str(power).translate(_SUPERSCRIPTS).replace("1", "¹")
    return f"{title} ({unit}{exponent})" if power else title


def text_of(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)
