"""Pair images with their labels by name, as public data sets name them."""

import re
from itertools import takewhile
from pathlib import Path

from napari_tta.errors import TTAError
from napari_tta.io.files import image_files, split_name


def pair_files(images: Path, labels: Path) -> list[tuple[Path, Path]]:
    """Names pair when they start with the same words, and end as all other pairs do (21_training, 21_manual1)."""
    label_words = {path: _words(path) for path in image_files(labels)}
    pairs: dict[Path, Path] = {}
    endings = set()
    for image in image_files(images):
        words = _words(image)
        shared = {label: sum(takewhile(bool, map(str.__eq__, words, other))) for label, other in label_words.items()}
        most = max(shared.values())
        matches = [label for label, other in label_words.items() if other == words] or [
            label for label, count in shared.items() if count == most > 0
        ]
        if len(matches) != 1 or matches[0] in pairs:
            raise TTAError(f"{image.name} does not have exactly one label file of its own in {labels}.")
        pairs[matches[0]] = image
        endings.add((words[most:], label_words[matches[0]][most:]))
        if len(endings) > 1:
            raise TTAError(f"{image.name} and {matches[0].name} do not pair by name as the files before them do.")
    return [(image, label) for label, image in pairs.items()]


def _words(path: Path) -> tuple[str, ...]:
    return tuple(re.split(r"[\s._-]+", split_name(path)[0].casefold()))
