"""Files, folders and globs to the inputs of a study."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from glob import glob
from pathlib import Path

from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.errors import TTAError, explained
from napari_tta.io.files import split_name

_WILDCARDS = set("*?[")


def find_files(
    inputs: Iterable[Path], outputs_among: Callable[[list[Path]], set[Path]], *, stacks: bool
) -> list[list[Path]]:
    """By stream: each folder is one, and all files and stacks that are named singly are one together.

    `outputs_among` tells which files are earlier results, which are skipped.
    """
    found: list[tuple[Path | None, Path]] = []
    for given in inputs:
        pairs = [pair for match in _matches(given) for pair in _contents(match, stacks)]
        has_images = any(split_name(file)[1] or file.is_dir() for _, file in pairs)
        if not (has_images or given.is_file() or outputs_among([given])):
            raise TTAError(f"There are no images in {given}.")
        found += pairs
    outputs = outputs_among([file for _, file in found])
    streams: dict[Path | None, list[Path]] = defaultdict(list)
    seen: set[Path] = set()
    for stream, file in found:
        if file not in outputs and (real := file.resolve()) not in seen:
            seen.add(real)
            streams[stream].append(file)
    if not streams:
        raise TTAError("These files are results of an earlier study or export, and are not taken for inputs.")
    return list(streams.values())


def as_study_inputs(files: list[Path], suffixes: Sequence[str] | None) -> list[StudyInput]:
    """Files whose stems differ only in a channel's suffix are one input, in the place of the first."""
    channels = {file: _channel_of(file, suffixes or ()) for file in files}
    groups: dict[Path, dict[str, Path]] = defaultdict(dict)
    for file, channel in channels.items():
        if channel:
            groups[channel[0]][channel[1]] = file
    folders_of_channels = {path.parent for path in groups}
    study_inputs = []
    for file, channel in channels.items():
        if channel and channel[0] in groups:
            study_inputs.append(_of_channels(channel[0], groups.pop(channel[0]), suffixes or ()))
        elif channel:
            continue
        elif not (split_name(file)[1] or file.is_dir()):
            study_inputs.append(
                StudyInput(file, problem=f"{file.name} is not named as a TIFF, NIfTI, PNG or other picture file.")
            )
        elif file.parent in folders_of_channels:
            ends = ", ".join(suffixes or ())
            study_inputs.append(
                StudyInput(file, problem=f"{file.name} does not end as a channel of this model does ({ends}).")
            )
        else:
            study_inputs.append(StudyInput(file))
    return study_inputs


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
    """The path without the channel's suffix, and that suffix."""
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
