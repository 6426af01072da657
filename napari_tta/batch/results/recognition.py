"""Tell the files that napari-tta wrote from a study's inputs."""

import re
from collections.abc import Collection
from pathlib import Path

from napari_tta.batch.results.folder import KEPT, SETTINGS, SUMMARY, ResultsFolder
from napari_tta.io.files import is_result, split_name
from napari_tta.io.marks import is_marks_file

# What the Adapt dock suggests after an image's stem. The first release's images have no marker but these.
_EXPORTED_IMAGES = ("_mask", "_probability", "_adic")
_OTHER_EXPORTS = ("_settings.json", "_adapted.safetensors")


def outputs_among(paths: Collection[Path]) -> set[Path]:
    """Those that a study wrote, that are marked as results, or that are named as an export of another of them."""
    stems = {(path.parent, split_name(path)[0]) for path in paths if split_name(path)[1] or path.is_dir()}
    folders = {folder for folder, _ in stems}

    def is_export(path: Path) -> bool:
        stem, suffix = split_name(path)
        endings = [ending for ending in (_EXPORTED_IMAGES if suffix else _OTHER_EXPORTS) if stem.endswith(ending)]
        if path.name == SETTINGS:
            return path.parent in folders
        return any((path.parent, stem.removesuffix(ending)) in stems for ending in endings)

    return {
        path for path in paths if is_study_output(path) or is_export(path) or is_marks_file(path) or is_result(path)
    }


def is_study_output(path: Path) -> bool:
    """Whether any study made this file, or writes to this folder."""
    if path.is_dir():
        return ResultsFolder(path).folder.exists()
    if not ("_mask" in path.name or path.name.startswith(("summary", "settings"))):
        return False
    # What a person changed lies beside the file that took its place.
    path = path.absolute().with_name(re.sub(rf"{KEPT}(_\d+)?(?=(\.\w+)+$)", "", path.name) or path.name)
    if path.name in (SUMMARY, SETTINGS):
        return ResultsFolder(path.parent).manifest_path.exists()
    return any(ResultsFolder(out).record_path(path.relative_to(out).as_posix()).exists() for out in path.parents)
