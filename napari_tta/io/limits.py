"""How large an image may be. It is checked from a file's header, before anything is read."""

import math
from collections.abc import Sequence

from napari_tta.errors import TTAError

MOST_VALUES = 2**32


def check_size(shape: Sequence[int], what: str) -> None:
    if math.prod(map(int, shape)) > MOST_VALUES:
        raise TTAError(
            f"{what} has the shape {tuple(shape)}, past the limit of {MOST_VALUES:,} values: "
            "adapt a region of it, or a coarser level."
        )
