"""Functions that a user names as file.py:function or package.module:function."""

import pkgutil
import re
import sys
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any
from zlib import crc32

from napari_tta.errors import TTAError, explained


def is_reference(text: str) -> bool:
    return bool(re.fullmatch(r"(.+\.py|[\w.]{2,}):[A-Za-z_][\w.]*", text))


def anchored(reference: str, folder: Path) -> str:
    """With its file's path made absolute, starting from `folder`."""
    if not is_reference(str(reference)):
        raise TTAError(f"{reference!r} is not of the form file.py:function or package.module:function.")
    place, _, name = reference.rpartition(":")
    return f"{(folder / Path(place).expanduser()).absolute()}:{name}" if place.endswith(".py") else reference


def resolve(reference: str) -> Callable[..., Any]:
    place, _, name = reference.rpartition(":")
    with explained(f"Cannot import {Path(place).name}:{name}"):
        if place.endswith(".py"):
            place = _import_file(Path(place))
        return pkgutil.resolve_name(f"{place}:{name}")


def _import_file(path: Path) -> str:
    """As a script is run: it can import its neighbours. A changed file is another module."""
    name = f"_napari_tta_{crc32(bytes(path) + path.read_bytes()):x}"
    if name not in sys.modules:
        spec: Any = spec_from_file_location(name, path)
        module = sys.modules[name] = module_from_spec(spec)
        sys.path.insert(0, str(path.parent))
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            sys.path.remove(str(path.parent))
    return name
