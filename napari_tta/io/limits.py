"""How large an image may be. It is checked from a file's header, before anything is read."""

import math
from collections.abc import Sequence

from napari_tta.errors import TTAError

MOST_VALUES = 2**32
"""In memory at once."""
MOST_LAZY_VALUES = 2**44
"""In an image that is read piece by piece, of which a channel or a region may be within the limit."""
MOST_IMAGES = 100_000
"""In one file."""


def check_size(shape: Sequence[int], what: str, most: int = MOST_VALUES) -> None:
    if math.prod(map(int, shape)) > most:
        raise TTAError(
            f"{what} has the shape {tuple(shape)}, past the limit of {most:,} values: "
            "adapt a region of it, or a coarser level."
        )


def check_lazy_size(shape: Sequence[int], what: str) -> None:
    check_size(shape, what, MOST_LAZY_VALUES)
