"""Pair images with their labels by name, as people and public data sets name them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from napari_tta.errors import TTAError
from napari_tta.io.files import image_files, is_folder, is_result, split_name
from napari_tta.io.marks import is_marks_file

Words = tuple[str | int, ...]
"""The words and numbers of a name, without those that only say what kind of file it is."""

_KINDS = re.compile(
    "(im|img|image|raw|orig|original|input|photo|scan|vol|volume|stack|mask|msk|label|lbl|gt|ground|truth|groundtruth|"
    "seg|segmentation|segmented|annotation|manual|man|target|pred|prediction|mark|scribble|stroke)s?"
)
_SIDES = {"left", "right", "pre", "post", "before", "after", "ed", "es", "od", "os"}


def files_to_pair(folder: Path) -> list[Path]:
    """Its images or, if it has none, those of its subfolders. Marks, and masks that a study set aside, do not count."""
    files = image_files(folder, or_below=True)
    names = {(file.parent, split_name(file)[0]) for file in files}
    return [file for file in files if not (_is_set_aside(file, names) or is_marks_file(file))]


def pair_files(images: Path, labels: Path) -> list[tuple[Path, Path]]:
    """Names pair when they say the same (img_0, mask_0), or differ as all other pairs do (21_training, 21_manual1)."""
    return _paired(files_to_pair(images), images, files_to_pair(labels), labels)


def _paired(image_paths: list[Path], images: Path, label_paths: list[Path], labels: Path) -> list[tuple[Path, Path]]:
    image_names, label_names = _names(image_paths, images), _names(label_paths, labels)
    own, others = _without_lone_beginning(list(map(_words, image_names)), list(map(_words, label_names)))
    by_name, by_words, by_beginning = defaultdict(list), defaultdict(list), defaultdict(list)
    for index, (name, words) in enumerate(zip(label_names, others, strict=True)):
        by_name[name].append(index)
        by_words[words].append(index)
        for length in range(1, len(words) + 1):
            by_beginning[words[:length]].append(index)
    pairs: dict[Path, Path] = {}
    endings = set()
    for image, name, words in zip(image_paths, image_names, own, strict=True):
        shared = next((length for length in range(len(words), 0, -1) if words[:length] in by_beginning), 0)
        matches = by_name[name] or by_words[words] or by_beginning.get(words[:shared], [])
        if len(matches) != 1 or label_paths[matches[0]] in pairs:
            raise TTAError(f"{image.name} does not have exactly one label file of its own in {labels}.")
        label, ending = label_paths[matches[0]], (words[shared:], others[matches[0]][shared:])
        if _are_siblings(
            *ending, has_number=any(isinstance(word, int) for word in words[:shared]), alone=len(own) == 1
        ):
            raise TTAError(f"{image.name} has no label file in {labels}: {label.name} is named as another image's.")
        pairs[label] = image
        endings.add(ending)
        if len(endings) > 1:
            raise TTAError(f"{image.name} and {label.name} do not pair by name as the files before them do.")
    return [(image, label) for label, image in pairs.items()]


def pair_marks(images: Path, marks: Path) -> list[tuple[Path, Path]]:
    """Each file of marks with its image, of two files or folders. Images may lack marks, and masks are passed over."""
    for path in (images, marks):
        if not path.exists():
            raise TTAError(f"{path} does not exist.")
    if not (is_folder(images) or is_folder(marks)):
        return [(images, marks)]
    files = image_files(marks, or_below=True) if is_folder(marks) else [marks]
    if is_folder(marks) and (named := [file for file in files if "marks" in split_name(file)[0].casefold()]):
        files = named
    elif any(map(is_result, files)) and (marks / "summary.csv").exists():
        raise TTAError(f"{marks} holds a study's masks, but no marks.")
    candidates = [one for one in (files_to_pair(images) if is_folder(images) else [images]) if one not in files]
    candidates = [one for one in candidates if not is_result(one)]
    roots = [path if is_folder(path) else path.parent for path in (images, marks)]
    known = list(zip(map(_words, _names(candidates, roots[0])), candidates, strict=True))
    pairs = []
    for file, words in zip(files, map(_words, _names(files, roots[1])), strict=True):
        matches = [image for own, image in known if own == words]
        if not matches and len(files) == len(candidates) and is_folder(images) and is_folder(marks):
            matches = [image for image, other in _paired(candidates, images, files, marks) if other == file]
        if len(matches) != 1:
            raise TTAError(f"{file.name} does not have exactly one image of its own in {images}.")
        pairs.append((matches[0], file))
    return pairs


def _is_set_aside(file: Path, names: set[tuple[Path, str]]) -> bool:
    kept = re.fullmatch(r"(.*_mask)_kept(_\d+)?", split_name(file)[0])
    return bool(kept and (file.parent, kept[1]) in names)


def _names(files: list[Path], folder: Path) -> list[str]:
    return ["/".join([*file.parent.relative_to(folder).parts, split_name(file)[0]]).casefold() for file in files]


def _words(name: str) -> Words:
    words = re.findall(r"\d+|[^\W\d_]+|[+]", name)
    return tuple(int(word) if word.isdecimal() else word for word in words if not _KINDS.fullmatch(word))


def _without_lone_beginning(images: list[Words], labels: list[Words]) -> tuple[list[Words], list[Words]]:
    """The words before the number may stand on one side alone, as in frame_01 and gt_01."""
    from_images = _common_beginning(images) if _all_numbered(labels) else 0
    from_labels = _common_beginning(labels) if _all_numbered(images) else 0
    return [words[from_images:] for words in images], [words[from_labels:] for words in labels]


def _all_numbered(names: list[Words]) -> bool:
    return all(words and isinstance(words[0], int) for words in names)


def _common_beginning(names: Sequence[Words]) -> int:
    """How many words they all start with, before any number."""
    columns = zip(*names, strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1 and isinstance(column[0], str), columns)))


def _are_siblings(own: Words, other: Words, *, has_number: bool, alone: bool) -> bool:
    """Whether the endings tell two images apart (day1 and day2, 01L and 01R), and not an image from its labels."""
    if not (own and other):
        return False
    firsts = own[0], other[0]
    kinds = all(isinstance(word, int) for word in firsts), all(len(str(word)) == 1 for word in firsts)
    return any(kinds) or _SIDES.issuperset(firsts) or (alone and not has_number)
