"""Which mask each input gets, settled before any work is done."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path

from napari_tta.batch.inputs.discovery import FoundFiles
from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.results.folder import MaskRecord, ResultsFolder
from napari_tta.errors import TTAError
from napari_tta.io.atomic import refuse_to_replace
from napari_tta.io.files import mask_suffix, split_name

_LONGEST_NAME = 255
_LONGEST_IMAGE_NAME = 64


@dataclass(frozen=True)
class PlannedMask:
    """An input, and the name that its mask is to have."""

    input: StudyInput
    mask: str = ""
    """A path within the results folder, with "/" between its parts; empty if the input has a problem."""

    @property
    def case(self) -> StudyInput:
        return self.input


def name_masks(streams: list[list[StudyInput]], found: FoundFiles, results: ResultsFolder) -> list[list[PlannedMask]]:
    """An input keeps the name that its mask was given. A new one gets the first of its names that is its alone."""
    sound = [one for stream in streams for one in stream if not one.problem]
    suffix_of = {path: mask_suffix(path) for path in dict.fromkeys(one.path for one in sound)}
    masks = _earlier_masks(sound, results.records(deleted_too=True), suffix_of)
    manifest = results.manifest()
    titles = _titles(sound, found, as_first_release=bool(masks and manifest and manifest.format_version == 1))
    # In one case, since many file systems do not tell cases apart.
    uses = Counter(title.casefold() for own in titles for title in own)
    taken = {mask.casefold() for mask in masks.values()}
    for one, own in zip(sound, titles, strict=True):
        if one.key not in masks:
            names = (f"{title}_mask{suffix_of[one.path]}" for title in _unique(own, uses))
            masks[one.key] = next(name for name in names if name.casefold() not in taken)
            taken.add(masks[one.key].casefold())
    return [[_planned(one, masks.get(one.key, "")) for one in stream] for stream in streams]


def refuse_to_replace_inputs(planned_masks: list[PlannedMask], out: Path, others: list[Path]) -> None:
    """Under any name, and with stacks also by adding a mask to their slices. `others` are protected like inputs."""
    sources = [path for planned in planned_masks for path in planned.input.sources]
    inputs = {_identity(path): path for path in [*sources, *others] if path.exists()}
    # A folder of DICOM slices is none of them, since only DICOM files count there.
    stacks = {
        _identity(one.input.path) for one in planned_masks if one.mask.endswith(".tif") and one.input.path.is_dir()
    }
    for mask in (out / planned.mask for planned in planned_masks if planned.mask):
        if mask.parent.exists() and _identity(mask.parent) in stacks:
            raise TTAError(f"{mask.parent} is a stack, whose mask would pass for a slice: choose another folder.")
        if mask.exists() and _identity(mask) in inputs:
            refuse_to_replace(mask, [inputs[_identity(mask)]])


def _earlier_masks(
    inputs: list[StudyInput], records: list[MaskRecord], suffix_of: dict[Path, str]
) -> dict[tuple[str, str], str]:
    """By the input's place or, where that has moved, by its file's name and contents."""
    unclaimed = {(record.input, record.image): record for record in records}
    claimed = {one.key: unclaimed.pop(one.key) for one in inputs if one.key in unclaimed}
    moved = defaultdict(list)
    for record in reversed(unclaimed.values()):
        moved[_file_name(record.input), record.image, record.input_digest].append(record)
    names = {name for name, _, _ in moved}
    for one in inputs:
        if one.key not in claimed and one.path.name in names:
            with suppress(TTAError):  # An unreadable input fails in its turn.
                # The first release made a mask of a file's first image, and named no image.
                if same := moved[one.path.name, one.name, one.digest] or moved[one.path.name, "", one.digest]:
                    claimed[one.key] = same.pop()
    return {key: record.mask for key, record in claimed.items() if record.mask.endswith(suffix_of[Path(key[0])])}


def _titles(inputs: list[StudyInput], found: FoundFiles, *, as_first_release: bool) -> list[list[str]]:
    """For each input, the names that its mask may start with, best first.

    The masks lie side by side, but mirror the folders if a tree was searched or two folders share a stem.
    """
    paths = [Path(os.path.normpath(one.path)) for one in inputs]
    folders = [*(Path(os.path.normpath(root)) for root in found.roots), *(path.parent for path in paths)]
    depth = sum(takewhile(bool, (len(set(level)) == 1 for level in zip(*(one.parts for one in folders), strict=False))))
    stems = Counter(stem for _, stem in {(path.parent, split_name(path)[0].casefold()) for path in paths})
    mirrors = found.is_tree or max(stems.values(), default=1) > 1
    titles = []
    for one, path in zip(inputs, paths, strict=True):
        image = re.sub(r"[^\w.+-]+", "_", one.name)[:_LONGEST_IMAGE_NAME]
        flat = [f"{name}_{image}" if image else name for name in (split_name(path)[0], path.name)]
        within = [part.strip(":\\/") for part in path.parent.parts[depth:]]
        mirrored = ["/".join([*within, name]) for name in flat]
        own = (
            [*flat, f"{path.parent.name}_{flat[-1]}", *mirrored] if as_first_release else mirrored if mirrors else flat
        )
        titles.append(list(dict.fromkeys(own)))
    return titles


def _unique(titles: list[str], uses: Counter[str]) -> Iterator[str]:
    yield from (title for title in titles if uses[title.casefold()] == 1)
    yield from (f"{titles[-1]}_{number}" for number in count(1))


def _planned(study_input: StudyInput, mask: str) -> PlannedMask:
    if len(os.fsencode(Path(mask).name)) > _LONGEST_NAME:
        return PlannedMask(replace(study_input, problem="The name of its mask would be too long for a file."))
    return PlannedMask(study_input, mask)


def _file_name(path: str) -> str:
    """A study may have moved here from another operating system."""
    return re.split(r"[/\\]", path)[-1]


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
