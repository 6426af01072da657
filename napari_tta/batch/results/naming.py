"""Which mask each input gets, settled before any work is done."""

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
    """An input, and the name that its mask is to have."""

    input: StudyInput
    mask: str = ""
    """A file name; empty if the input has a problem."""

    @property
    def case(self) -> StudyInput:
        return self.input


def name_masks(streams: list[list[StudyInput]]) -> list[list[PlannedMask]]:
    """Each by its stem; where stems clash, by its whole name, and then with its folder's too."""
    sound = [study_input for stream in streams for study_input in stream if not study_input.problem]
    # In one case, since many file systems do not tell cases apart.
    uses = Counter(name.casefold() for study_input in sound for name in _candidate_names(study_input.path))
    return [
        [PlannedMask(study_input) if study_input.problem else _named(study_input, uses) for study_input in stream]
        for stream in streams
    ]


def refuse_to_replace_inputs(planned_masks: list[PlannedMask], out: Path, others: list[Path]) -> None:
    """Under any name, and with stacks also by adding a mask to their slices. `others` are protected like inputs."""
    sources = [path for planned in planned_masks for path in planned.input.sources]
    inputs = {_identity(path): path for path in [*sources, *others] if path.exists()}
    if out.exists() and _identity(out) in inputs:
        raise TTAError(f"{out} is a stack, whose mask would pass for a slice: choose another folder.")
    for mask in (out / planned.mask for planned in planned_masks if planned.mask):
        if mask.exists():
            refuse_to_replace(mask, [inputs.get(_identity(mask))])


def _named(study_input: StudyInput, uses: Counter[str]) -> PlannedMask:
    unique = [name for name in _candidate_names(study_input.path) if uses[name.casefold()] == 1]
    if not unique:
        raise TTAError(
            f"{study_input.path} and another input would share one mask's name: adapt them into separate folders."
        )
    mask = f"{unique[0]}_mask{mask_suffix(study_input.path)}"
    if len(os.fsencode(mask)) > _LONGEST_NAME:
        return PlannedMask(replace(study_input, problem="The name of its mask would be too long for a file."))
    return PlannedMask(study_input, mask)


def _candidate_names(file: Path) -> list[str]:
    return list(dict.fromkeys([split_name(file)[0], file.name, f"{file.parent.name}_{file.name}"]))


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
