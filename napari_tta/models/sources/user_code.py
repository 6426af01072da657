"""Functions that a user names as file.py:function or package.module:function."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

from napari_tta.errors import TTAError, explained

_project_modules: set[str] = set()
"""The names under which users' files have imported other files of their own projects."""


def is_reference(text: str) -> bool:
    return bool(re.fullmatch(r"(.+\.py|[\w.]{2,}):[A-Za-z_][\w.]*", text))


def anchored(reference: str, folder: Path) -> str:
    """With its file's path made absolute, starting from `folder`. A package that is not installed is sought there."""
    if not is_reference(str(reference)):
        raise TTAError(f"{reference!r} is not of the form file.py:function or package.module:function.")
    place, _, name = reference.rpartition(":")
    if not place.endswith(".py"):
        parts = place.split(".")
        files = [folder.joinpath(*parts, "__init__.py"), folder.joinpath(*parts[:-1], f"{parts[-1]}.py")]
        if not any(file.is_file() for file in files) or _is_installed(parts[0]):
            return reference
        place = str(next(file.absolute() for file in files if file.is_file()))
    return f"{(folder / Path(place).expanduser()).absolute()}:{name}"


def resolve(reference: str) -> Callable[..., Any]:
    place, _, name = reference.rpartition(":")
    with explained(f"Cannot import {Path(place).name}:{name}"):
        folders = _project_folders(Path(place)) if place.endswith(".py") else []
        with _running_from(folders):
            function = attrgetter(name)(_import_file(Path(place)) if folders else import_module(place))

    def call(*arguments: Any, **keywords: Any) -> Any:
        with _running_from(folders):  # It may import only when it is called.
            return function(*arguments, **keywords)

    return call


def _is_installed(package: str) -> bool:
    if package in sys.modules:
        return package not in _project_modules
    return bool(package) and find_spec(package) is not None


def _package_root(file: Path) -> Path:
    """The folder that holds the outermost package around the file, or else the file itself."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file() or folder == folder.parent)


def _project_folders(file: Path) -> list[Path]:
    """Where the file's imports start: its own folder, its package's, and that of any folder above which it imports."""
    imported = set(re.findall(r"^\s*(?:from|import)\s+(\w+)", file.read_text("latin1"), re.MULTILINE))
    return [file.parent, _package_root(file), *(folder.parent for folder in file.parents if folder.name in imported)]


@contextmanager
def _running_from(folders: list[Path]) -> Iterator[None]:
    earlier, entries = set(sys.modules), [str(folder) for folder in folders]
    sys.path[:0] = entries
    try:
        yield
    except SystemExit:
        raise RuntimeError("its code ends the program, as a script does that reads the command line") from None
    finally:
        for entry in entries:
            sys.path.remove(entry)
        for name in sys.modules.keys() - earlier:
            top = name.partition(".")[0]
            if top not in earlier - _project_modules and _lies_in(sys.modules.get(top), folders):
                _project_modules.add(name)


def _lies_in(module: Any, folders: list[Path]) -> bool:
    places = [*getattr(module, "__path__", ()), getattr(module, "__file__", None)]
    return any(Path(place).parent in folders for place in places if isinstance(place, str))


def _import_file(file: Path) -> ModuleType:
    """As a script is run or, if its imports are relative, as a part of its package. A changed file is imported anew."""
    name = f"_napari_tta_{crc32(bytes(file) + file.read_bytes()):x}"
    if name in sys.modules:
        return sys.modules[name]
    # Two projects may each have a package called `models`.
    while _project_modules:
        sys.modules.pop(_project_modules.pop(), None)
    invalidate_caches()
    if relative := re.findall(r"^\s*from\s+(\.+)", file.read_text("latin1"), re.MULTILINE):
        root = min(_package_root(file), file.parents[len(max(relative)) - 1], key=lambda folder: len(folder.parts))
        package = ModuleSpec(f"{name}_package", None, is_package=True)
        package.submodule_search_locations = [str(root)]
        sys.modules[package.name] = module_from_spec(package)
        dotted = ".".join([package.name, *file.relative_to(root).with_suffix("").parts])
        return sys.modules.setdefault(name, import_module(dotted.removesuffix(".__init__")))
    spec: Any = spec_from_file_location(name, file)
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
