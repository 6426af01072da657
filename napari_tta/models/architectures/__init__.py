"""Networks that can be built from a model card. Each module here is one, and offers these.

`recognise(shapes)` gives the card that a state dict's shapes imply, or None.
`new_arguments(width)` gives the card's arguments for a network to be trained; one that cannot be trained lacks it.
`build(card)` gives the network.
`ASSUMED` names those of the arguments that the shapes cannot tell.
"""

import pkgutil
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from napari_tta.errors import TTAError

Shapes = Mapping[str, tuple[int, ...]]


def architecture_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


def architecture(name: str) -> ModuleType:
    if name not in architecture_names():
        raise TTAError(f"There is no architecture {name!r}: choose from {', '.join(architecture_names())}.")
    return import_module(f"{__name__}.{name}")


def new_arguments(name: str, width: int | None) -> dict[str, Any]:
    if not hasattr(architecture(name), "new_arguments"):
        raise TTAError(f"The architecture {name} cannot be trained here: train it with its own library, and load that.")
    return architecture(name).new_arguments(width)
