"""Files to images: a file may hold several, and several files may hold one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from napari_tta.batch.inputs.study_input import Contents, StudyInput
from napari_tta.errors import TTAError
from napari_tta.io.files import dicom_series, format_of, images_in, only_image, split_name
from napari_tta.io.formats import dicom, itk


def as_study_inputs(files: list[Path], suffixes: Sequence[str] | None) -> list[StudyInput]:
    """An input of several files takes the place of the first. `suffixes` end the names of a case's channels."""
    files = list(dict.fromkeys(map(itk.header_of, files)))
    grouped = _dicom_series(files) | _cases(files, suffixes or ())
    inputs: dict[tuple, StudyInput] = {}
    for file in files:
        for one in [grouped[file]] if file in grouped else _images_of(file):
            # Each file of a set leads to the whole set.
            inputs.setdefault((one.contents.files[:1] or one.path, one.name), one)
    # A file of raw pixels is no stray beside its header.
    parts = {file for one in inputs.values() for file in one.contents.files}
    return [one for one in inputs.values() if one.images or one.path not in parts]


def _images_of(file: Path) -> Iterator[StudyInput]:
    try:
        images = images_in(file)
    except TTAError as error:
        yield StudyInput(file, problem=str(error))
        return
    shared: dict[tuple[Path, ...], Contents] = {}
    for image in images:
        files = image.files or (file,)
        yield StudyInput(file, (image,), shared.setdefault(files, Contents(files)))


def _dicom_series(files: list[Path]) -> dict[Path, StudyInput]:
    """By each of their files, the series of several slices."""
    folders = defaultdict(list)
    for file in files:
        if format_of(file) is dicom:
            folders[file.parent].append(file)
    return {
        file: one
        for folder, slices in folders.items()
        for series in dicom_series(slices)
        for one in [StudyInput(folder, (series,), Contents(series.files))]
        for file in series.files
        if len(series.files) > 1
    }


def _cases(files: list[Path], suffixes: Sequence[str]) -> dict[Path, StudyInput]:
    """By each of their files, the cases that have a file for each channel. Other images beside them are stray."""
    groups: dict[Path, dict[str, Path]] = defaultdict(dict)
    for file in files:
        stem, extension = split_name(file)
        if extension and (matching := [one for one in suffixes if stem.casefold().endswith(one.casefold())]):
            suffix = max(matching, key=len)
            name = stem[: len(stem) - len(suffix)] or file.parent.name
            groups[file.with_name(name + file.name[len(stem) :])][suffix] = file
    folders, ends = {path.parent for path in groups}, ", ".join(suffixes)
    cases = {
        file: StudyInput(file, problem=f"{file.name} does not end as a channel of this model does ({ends}).")
        for file in files
        if file.parent in folders and format_of(file)
    }
    for path, channels in groups.items():
        cases |= dict.fromkeys(channels.values(), _case(path, channels, suffixes))
    return cases


def _case(path: Path, channels: dict[str, Path], suffixes: Sequence[str]) -> StudyInput:
    try:
        if missing := " or ".join(suffix for suffix in suffixes if suffix not in channels):
            raise TTAError(f"The case {split_name(path)[0]} is incomplete: it has no file for {missing}.")
        images = tuple(only_image(channels[suffix]) for suffix in suffixes)
    except TTAError as error:
        return StudyInput(path, problem=str(error))
    files = tuple(file for image in images for file in image.files or [image.path])
    return StudyInput(path, images, Contents(files), is_by_channel=True)
