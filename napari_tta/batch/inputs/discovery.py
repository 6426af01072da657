"""Files, folders and globs to the files of a study."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from napari_tta.errors import TTAError
from napari_tta.io.files import files_under, folder_contents, format_of, is_clutter, is_folder, split_name

_DOCUMENTS = re.compile(
    r"(\.(txt|md|rtf|pdf|docx?|pptx?|xlsx?|od[stp]|[ct]sv|json|ya?ml|xml|html?|log|bval|bvec|swc|roi|ijm|py|ipynb|lifext)"
    r"|^(readme|licen[cs]e|changes|dicomdir))$",
    re.IGNORECASE,
)
"""What people keep beside images. Any other file may be an image that cannot be read, which is a failure."""

OutputsAmong = Callable[[list[Path]], set[Path]]
"""Tells which files are earlier results."""


@dataclass(frozen=True)
class FoundFiles:
    """The files that a study's arguments name, before any is opened as an image."""

    streams: list[list[Path]]
    """Each folder is one, and all files and stacks that are named singly or by a glob are one together."""
    roots: list[Path]
    """For each argument, the folder that it starts from."""
    is_tree: bool
    """Whether a folder was searched through its subfolders."""
    notes: list[str]
    """For the user: what was left out."""


def find_files(inputs: Iterable[Path], outputs_among: OutputsAmong, *, stacks: bool) -> FoundFiles:
    found: list[tuple[Path | None, Path]] = []
    roots, is_tree, notes = [], False, []
    for given in inputs:
        root, matches = _matches(given)
        pairs: list[tuple[Path | None, Path]] = []
        for match in matches:
            # A hidden image or folder counts where the user has named it.
            if is_clutter(match) and not (match.name.startswith(".") and (match.is_dir() or format_of(match))):
                continue
            if stacks or not is_folder(match):
                pairs.append((None, match))
                continue
            files, subfolders = folder_contents(match)
            if not any(map(format_of, files)):
                files += files_under(subfolders)
                is_tree |= any(file.parent != match and format_of(file) for file in files)
            elif subfolders and matches == [root] and (others := set(subfolders) - outputs_among(subfolders)):
                notes.append(f"The subfolders of {match.name}, such as {min(others).name}, are left out.")
            pairs += [(file.parent, file) for file in files]
        if not (
            any(format_of(file) or file.is_dir() for _, file in pairs) or given.is_file() or outputs_among([given])
        ):
            raise TTAError(f"There are no images in {given}.")
        found += pairs
        roots.append(root)
    outputs = outputs_among([file for _, file in found])
    streams: dict[Path | None, list[Path]] = defaultdict(list)
    seen: set[Path] = set()
    documents: list[Path] = []
    for stream, file in found:
        if file not in outputs and (real := file.resolve()) not in seen:
            seen.add(real)
            (documents if _DOCUMENTS.search(file.name) and file.is_file() else streams[stream]).append(file)
    if not streams and not outputs:
        raise TTAError("None of these files is named as an image of a format that napari-tta reads.")
    if not streams:
        raise TTAError("These files are results of an earlier study or export, and are not taken for inputs.")
    if documents:
        notes.append(
            f"Documents are left out: {documents[0].name}{f' and {len(documents) - 1} more' * (len(documents) > 1)}."
        )
    return FoundFiles(list(streams.values()), roots, is_tree, notes)


def _matches(given: Path) -> tuple[Path, list[Path]]:
    """With the part of the path that exists as it is written, which is never taken for a pattern."""
    path = given.expanduser().absolute()
    root = next(part for part in (path, *path.parents) if part.exists())
    if root == path:
        return path if is_folder(path) else path.parent, [path]
    pattern = str(path.relative_to(root))
    if not set("*?[") & set(pattern):
        raise TTAError(f"{given} does not exist.")
    # Brackets are a name's own before they are a choice of characters.
    for reading in dict.fromkeys([pattern.replace("[", "[[]"), pattern]):
        matches = map(Path, glob(reading, root_dir=root, recursive=True))  # noqa: PTH207 (Path.glob takes hidden files)
        if outside := [root / match for match in matches if not any(map(_hides_its_files, match.parents))]:
            return root, sorted(outside)
    raise TTAError(f"Nothing matches {given}.")


def _hides_its_files(folder: Path) -> bool:
    return split_name(folder)[1].endswith(".zarr") or is_clutter(folder)
