"""How each overlay looks."""

from typing import Any

from napari.layers import Image, Labels, Layer, Vectors
from napari.utils.colormaps import Colormap, DirectLabelColormap

from napari_tta.gui.jobs.rendering import Overlay

CHANGE_COLOURS = {"gained": "#fff200", "lost": "#ff2bd1", "other class": "#ffffff"}
ERROR_COLOURS = {"extra": "#ff7a1a", "missed": "#3d7bff", "wrong class": "#ffffff"}
LINE_COLOURS = {"bridged": "#2ee6a8", "broken": "#ff2bd1", "donor": "#b8c4d6"}
HEAT_COLOURS = ("#ff2bd1", "#ff8f69", "#fff200", "#8bad80", "#1668ff")
"""From unsure to sure."""
_CLASS_COLOURS = ("#00e5ff", "#ffb000", "#c77dff", "#7fff4f", "#ff6e6e", "#4f8cff", "#ffff66", "#ff9de2")

LAYER_TYPES: dict[Overlay, type[Layer]] = {
    Overlay.HARD_IMAGE: Image,
    Overlay.PROBABILITY: Image,
    Overlay.PINNED: Labels,
    Overlay.MASK: Labels,
    Overlay.PSEUDO_LABEL: Labels,
    Overlay.HEAT_MAP: Image,
    Overlay.CHANGE: Labels,
    Overlay.DIFFERENCE: Labels,
    Overlay.ERRORS: Labels,
    Overlay.BREAKS: Vectors,
}


def style(overlay: Overlay) -> dict[str, Any]:
    match overlay:
        case Overlay.HARD_IMAGE:
            return {"contrast_limits": (0, 255)}
        case Overlay.PROBABILITY:
            # From clear, so that the image shows where there is nothing.
            colours = Colormap(["#3b0f7000", "#5b2bd9cc", "#21c7d9", "#f4ffb0"], name="probability")
            return {"colormap": colours, "contrast_limits": (0, 1), "opacity": 0.9}
        case Overlay.MASK | Overlay.PINNED | Overlay.PSEUDO_LABEL:
            return {"opacity": 0.55}
        case Overlay.HEAT_MAP:
            colours = Colormap(list(HEAT_COLOURS), name="ADIC")
            return {"colormap": colours, "contrast_limits": (0.25, 1), "opacity": 0.8}
        case Overlay.CHANGE | Overlay.DIFFERENCE | Overlay.ERRORS:
            kinds = ERROR_COLOURS if overlay is Overlay.ERRORS else CHANGE_COLOURS
            return {"colormap": _direct(dict(enumerate(kinds.values(), start=1)), "transparent"), "opacity": 0.9}
        case Overlay.BREAKS:
            return {"vector_style": "line", "opacity": 1.0, "projection_mode": "none"}


def class_colours(values: tuple[int, ...], first: int = 0) -> dict[int, str]:
    """`values` starts with the background's, which gets none."""
    return {value: _CLASS_COLOURS[index % len(_CLASS_COLOURS)] for index, value in enumerate(values[1:], first)}


def mask_colours(values: tuple[int, ...], overlay: Overlay = Overlay.MASK) -> DirectLabelColormap:
    # The pseudo-label lies over the mask, so it takes the colours that the mask leaves.
    first = len(values) - 1 if overlay is Overlay.PSEUDO_LABEL else 0
    return _direct(class_colours(values, first) | {values[0]: "transparent"}, "white")


def marks_colours(classes: int) -> DirectLabelColormap:
    """Background is red. A lone structure is green, to show on its mask; several classes keep their colours."""
    own = class_colours(tuple(range(1, classes + 1))) if classes > 2 else {2: "#39ff14"}
    return _direct({1: "#ff3030"} | own, "white")


def _direct(colours: dict[int, str], others: str) -> DirectLabelColormap:
    return DirectLabelColormap(color_dict={0: "transparent", None: others} | colours)
