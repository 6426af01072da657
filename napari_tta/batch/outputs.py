"""Which files a study reads and writes, settled before any work is done."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from napari_tta.errors import TTAError
from napari_tta.io.files import image_files, mask_suffix, split_name

SUMMARY, SETTINGS = "summary.csv", "settings.json"


def expand_inputs(inputs: Iterable[Path], out: Path, *, stacks: bool) -> list[Path]:
    """Files as given, and the images of each folder in sorted order, without the masks of an earlier run."""
    files: list[Path] = []
    for path in inputs:
        if not path.exists():
            raise TTAError(f"{path} does not exist.")
        found = image_files(path) if path.is_dir() and not stacks else [path.absolute() if path.is_dir() else path]
        if not stacks and out.exists() and path.samefile(out):
            masks = {_mask_name(file, name) for file in found for name in _candidate_names(file)}
            found = [file for file in found if file.name not in masks]
        files += found
    return list({file.resolve(): file for file in files}.values())


def mask_paths(files: list[Path], out: Path) -> dict[Path, Path]:
    """Each by its stem; where stems clash, by its whole name, and then with its folder's too."""
    # In one case, since many file systems do not tell cases apart.
    uses = Counter(name.casefold() for file in files for name in _candidate_names(file))
    paths = {}
    for file in files:
        unique = [name for name in _candidate_names(file) if uses[name.casefold()] == 1]
        if not unique:
            raise TTAError(f"{file} and another input would share one mask's name: adapt them into separate folders.")
        paths[file] = out / _mask_name(file, unique[0])
    return paths


def _candidate_names(file: Path) -> list[str]:
    return list(dict.fromkeys([split_name(file)[0], file.name, f"{file.absolute().parent.name}_{file.name}"]))


def _mask_name(file: Path, name: str) -> str:
    return f"{name}_mask{mask_suffix(file)}"
