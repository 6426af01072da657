"""Which mask each case gets, settled before any work is done."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.errors import TTAError
from napari_tta.io.atomic import refuse_to_replace
from napari_tta.io.files import mask_suffix, split_name

_LONGEST_NAME = 255


@dataclass(frozen=True)
class PlannedMask:
    case: StudyInput
    mask: str = ""
    """A file name; empty if the case has a problem."""


def name_masks(streams: list[list[StudyInput]]) -> list[list[PlannedMask]]:
    """Each by its stem; where stems clash, by its whole name, and then with its folder's too."""
    sound = [case for stream in streams for case in stream if not case.problem]
    # In one case, since many file systems do not tell cases apart.
    uses = Counter(name.casefold() for case in sound for name in _candidate_names(case.path))
    return [[PlannedMask(case) if case.problem else _named(case, uses) for case in stream] for stream in streams]


def refuse_to_replace_inputs(tasks: list[PlannedMask], out: Path) -> None:
    """Under any name, and with stacks also by adding a mask to their slices."""
    inputs = {_identity(path): path for task in tasks for path in task.case.sources if path.exists()}
    if out.exists() and _identity(out) in inputs:
        raise TTAError(f"{out} is a stack, whose mask would pass for a slice: choose another folder.")
    for mask in (out / task.mask for task in tasks if task.mask):
        if mask.exists():
            refuse_to_replace(mask, [inputs.get(_identity(mask))])


def _named(case: StudyInput, uses: Counter[str]) -> PlannedMask:
    unique = [name for name in _candidate_names(case.path) if uses[name.casefold()] == 1]
    if not unique:
        raise TTAError(f"{case.path} and another input would share one mask's name: adapt them into separate folders.")
    mask = f"{unique[0]}_mask{mask_suffix(case.path)}"
    if len(os.fsencode(mask)) > _LONGEST_NAME:
        return PlannedMask(replace(case, problem="The name of its mask would be too long for a file."))
    return PlannedMask(case, mask)


def _candidate_names(file: Path) -> list[str]:
    return list(dict.fromkeys([split_name(file)[0], file.name, f"{file.parent.name}_{file.name}"]))


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
