"""Tell the files that napari-tta wrote from a study's inputs."""

from collections.abc import Collection
from pathlib import Path

from napari_tta.batch.results.folder import SETTINGS, SUMMARY, ResultsFolder
from napari_tta.io.files import is_result, split_name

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

    return {path for path in paths if is_study_output(path) or is_export(path) or is_result(path)}


def is_study_output(path: Path) -> bool:
    """Whether any study made this file, or writes to this folder."""
    if path.is_dir():
        return ResultsFolder(path).folder.exists()
    results = ResultsFolder(path.parent)
    return (results.manifest_path if path.name in (SUMMARY, SETTINGS) else results.record_path(path.name)).exists()
