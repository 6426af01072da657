"""Files, folders and globs to the cases of a study."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from glob import glob
from pathlib import Path

from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.results.folder import is_output
from napari_tta.errors import TTAError, explained
from napari_tta.io.files import split_name

_WILDCARDS = set("*?[")


def find_files(inputs: Iterable[Path], *, stacks: bool) -> list[list[Path]]:
    """By stream: each folder is one, and all files and stacks that are named singly are one together."""
    streams: dict[Path | None, list[Path]] = defaultdict(list)
    seen: set[Path] = set()
    for given in inputs:
        found = [pair for match in _matches(given) for pair in _contents(match, stacks)]
        if not (given.is_file() or is_output(given) or any(split_name(file)[1] or file.is_dir() for _, file in found)):
            raise TTAError(f"There are no images in {given}.")
        for stream, file in found:
            if not is_output(file) and (real := file.resolve()) not in seen:
                seen.add(real)
                streams[stream].append(file)
    if not streams:
        raise TTAError("These files are results of an earlier study, and are not taken for inputs.")
    return list(streams.values())


def as_cases(files: list[Path], suffixes: Sequence[str] | None) -> list[StudyInput]:
    """Files whose stems differ only in a channel's suffix are one case, in the place of the first."""
    places = {file: _channel_of(file, suffixes or ()) for file in files}
    groups: dict[Path, dict[str, Path]] = defaultdict(dict)
    for file, place in places.items():
        if place:
            groups[place[0]][place[1]] = file
    folders_of_channels = {path.parent for path in groups}
    cases = []
    for file, place in places.items():
        if place and place[0] in groups:
            cases.append(_of_channels(place[0], groups.pop(place[0]), suffixes or ()))
        elif place:
            continue
        elif not (split_name(file)[1] or file.is_dir()):
            cases.append(
                StudyInput(file, problem=f"{file.name} is not named as a TIFF, NIfTI, PNG or other picture file.")
            )
        elif file.parent in folders_of_channels:
            ends = ", ".join(suffixes or ())
            cases.append(
                StudyInput(file, problem=f"{file.name} does not end as a channel of this model does ({ends}).")
            )
        else:
            cases.append(StudyInput(file))
    return cases


def _matches(given: Path) -> list[Path]:
    path = given.expanduser()
    if path.exists():
        return [path.absolute()]
    if not _WILDCARDS & set(str(path)):
        raise TTAError(f"{given} does not exist.")
    if not (matches := glob(str(path), recursive=True)):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        raise TTAError(f"Nothing matches {given}.")
    return sorted(Path(match).absolute() for match in matches)


def _contents(path: Path, stacks: bool) -> list[tuple[Path | None, Path]]:
    """Each file with its stream."""
    if stacks or not path.is_dir():
        return [(None, path)]
    with explained(f"Cannot list {path}"):
        return [(path, file) for file in sorted(path.iterdir()) if not (file.name.startswith(".") or file.is_dir())]


def _channel_of(file: Path, suffixes: Sequence[str]) -> tuple[Path, str] | None:
    stem, extension = split_name(file)
    matching = [suffix for suffix in suffixes if stem.casefold().endswith(suffix.casefold())]
    if not (extension and matching):
        return None
    suffix = max(matching, key=len)
    name = stem[: len(stem) - len(suffix)] or file.parent.name
    return file.with_name(name + file.name[len(stem) :]), suffix


def _of_channels(path: Path, files: dict[str, Path], suffixes: Sequence[str]) -> StudyInput:
    missing = " or ".join(suffix for suffix in suffixes if suffix not in files)
    problem = f"The case {split_name(path)[0]} is incomplete: it has no file for {missing}." if missing else ""
    return StudyInput(path, tuple(files[suffix] for suffix in suffixes if suffix in files), problem)
