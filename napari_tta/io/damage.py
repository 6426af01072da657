"""A file that cannot be read, in the user's words and not its library's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_tta.errors import TTAError, explained

# How nd2, libCZI, gzip, nibabel and the XML parser each say it.
_ENDS_EARLY = re.compile(r"ChunkMap signature|Not enough data|ended before|Expected \d+ bytes|unclosed token")


def cut_short(path: Path) -> TTAError:
    return TTAError(f"Cannot read {path.name}: the file is cut short, so copy or save it again.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any other error into a TTAError that names the file."""
    with explained(f"Cannot read {path.name}"):
        try:
            yield
        except Exception as error:
            if not isinstance(error, TTAError) and _ENDS_EARLY.search(str(error)):
                raise cut_short(path) from error
            raise
