"""What is known of a model and what is only assumed, for `describe` and the dock."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from napari_tta.models.architectures import architecture
from napari_tta.models.card import LAYOUT_FIELDS, PROSE_FIELDS, ModelCard

if TYPE_CHECKING:
    from napari_tta.models.model import Model


@dataclass(frozen=True)
class CardFact:
    """One field of a model card as the user sees it: its value, where that came from, and what it means."""

    name: str
    text: str
    """The value, as it would be typed."""
    source: Literal["weights", "card", "you", "assumed"]
    help: str


def facts_of(model: "Model") -> list[CardFact]:
    facts = []
    for name, value in model.card.model_dump(mode="json", exclude={"format_version"}).items():
        source: Any = "weights" if name in LAYOUT_FIELDS else "assumed"
        source = "you" if name in model.overrides else "card" if name in model.stored else source
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        facts.append(
            CardFact(name, text, source, f"{ModelCard.model_fields[name].description} {_found(model, name)}".strip())
        )
    return facts


def summary_of(model: "Model") -> str:
    card, anatomy = model.card, model.anatomy
    dropout = f"{len(anatomy.dropouts)} dropout layers" if anatomy.dropouts else "no dropout (ADIC adds its own)"
    return (
        f"{card.architecture or type(model.module).__name__}, {card.dimensions}D, {card.channels} channels in, "
        f"{card.classes} classes; {len(anatomy.batch_norms)} batch norms, {dropout}; bottleneck {anatomy.bottleneck}."
    ) + "".join(f" {note}" for note in model.notes)


def parse_value(name: str, text: str) -> Any:
    """A card's value as typed: JSON, or else plain text."""
    try:
        return text if name in (*PROSE_FIELDS, "bottleneck") and text != "null" else json.loads(text)
    except ValueError:
        return text


def _dotted(path: tuple[int | str, ...]) -> str:
    return ".".join(map(str, path)) or "0"


def _found(model: "Model", name: str) -> str:
    if name == "bottleneck":
        return f"In use: {model.anatomy.bottleneck}."
    if name == "output":
        shapes = ", ".join(f"{_dotted(path)}: {shape}" for path, shape in model.anatomy.output_shapes.items())
        return f"The network gives {shapes}. In use: {_dotted(model.anatomy.output_path)}."
    if name == "arguments" and model.card.architecture and (assumed := architecture(model.card.architecture).ASSUMED):
        return f"Weights cannot tell {', '.join(assumed)}."
    return ""
