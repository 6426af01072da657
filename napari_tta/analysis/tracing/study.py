"""The tables of a study: one of its images and one of their branches, with Sholl profiles and SWC files."""

import glob
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_tta.analysis.tracing.headers import PIXELS, UNNAMED, with_units
from napari_tta.analysis.tracing.measuring import trace
from napari_tta.analysis.tracing.result import identity, write_table
from napari_tta.analysis.tracing.swc import FIRST_LINE
from napari_tta.analysis.tracing.traces import Trace
from napari_tta.errors import TTAError, explained
from napari_tta.io.atomic import write_text
from napari_tta.io.files import image_files, images_in, only_image, split_name
from napari_tta.io.marks import is_marks_file
from napari_tta.io.scan import Channel, Scan
from napari_tta.io.tables import as_text, read_csv

IMAGES, BRANCHES, SHOLL, TRACES = "images.csv", "branches.csv", "sholl.csv", "traces"
_SUMMARY = "summary.csv"
_FIRST_COLUMNS = ["mask", "verdict", "reviewed"]
_OF_TUBES = ("length", "branch_points", "tips", "branches", "loops", "mean_diameter", "length_density", "diameter_from")


@dataclass(frozen=True)
class MaskFile:
    """A mask to measure, with what its study knows of it."""

    path: Path
    image: Path | None = None
    verdict: str = ""
    reviewed: str = ""
    image_name: str = ""
    """Where the image's file holds several."""


@dataclass(frozen=True, eq=False)
class _Measured:
    """What one mask adds to each table, still in its own unit."""

    tables: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)
    unit: str = ""
    ndim: int = 0
    problem: str = ""


def find_masks(paths: Iterable[Path]) -> list[MaskFile]:
    """The files, and those in the folders. Of a study's folder, the masks that its summary.csv lists, with their
    images and verdicts.
    """
    rows_in = cache(lambda folder: {folder / row["mask"]: row for row in _rows(folder / _SUMMARY) if row.get("mask")})
    found: dict[Path, MaskFile] = {}
    for path in (one.expanduser().absolute() for one in paths):
        if not path.exists():
            raise TTAError(f"{path} does not exist.")
        files = ([one for one in rows_in(path) if one.exists()] or image_files(path)) if path.is_dir() else [path]
        for file in (one for one in files if not is_marks_file(one)):
            folder = next((one for one in file.parents if file in rows_in(one)), file.parent)
            row = rows_in(folder).get(file, {})
            image = folder / row["input"] if row.get("input") else None
            known = (row.get(column, "") for column in ("verdict", "reviewed", "image"))
            found.setdefault(file.resolve(), MaskFile(file, image, *known))
    return list(found.values())


def measure_study(out: Path, channel: Channel | None, progress: Any = iter) -> list[str]:
    """Write the tables of a study's masks as they are now into its folder, and return what to tell the user."""
    masks, tables = [one for one in find_masks([out]) if one.image], StudyTables(out, channel=channel)
    tables.check(masks, may_drop_rows=True)
    problems, notes = tables.write(masks, progress)
    return [*problems, *notes, f"The measurements of {len(masks) - len(problems)} masks are in {out / IMAGES}."]


def with_images(masks: Sequence[MaskFile], folder: Path) -> list[MaskFile]:
    """Each mask with the image in the folder whose name begins with the most of the same words."""
    by_words = defaultdict(list)
    own = {mask.path.resolve() for mask in masks}
    for image in (one for one in image_files(folder) if one.resolve() not in own):
        words = _words(image)
        for count in range(1, len(words) + 1):
            by_words[words[:count]].append(image)
    paired = []
    for mask in masks:
        words = _words(mask.path)
        shared = next((words[:count] for count in range(len(words), 0, -1) if words[:count] in by_words), ())
        matches = by_words.get(shared, [])
        matches = [image for image in matches if _words(image) == shared] or matches
        # Where both names go on, a number tells that they are two specimens: cell_1 and cell_2_mask.
        if len(matches) != 1 or any(
            rest[0][:1].isdigit() for one in (words, _words(matches[0])) if (rest := one[len(shared) :])
        ):
            raise TTAError(f"{mask.path.name} does not have exactly one image of its own in {folder}.")
        paired.append(replace(mask, image=matches[0], image_name=""))
    return paired


class StudyTables:
    """Measures mask files into the folder `out`. `options` are those of `trace`, and `channel` is the images'."""

    def __init__(
        self, out: Path, sholl_step: float | None = None, channel: Channel | None = None, **options: Any
    ) -> None:
        self.out, self._sholl_step, self._channel, self._options = out, sholl_step, channel, options

    def check(self, masks: Sequence[MaskFile], *, may_drop_rows: bool = False) -> None:
        """Fail if writing would replace another's file, or the rows of masks that are not among these."""
        names = set(_names(masks))
        for path in (self.out / name for name in (IMAGES, BRANCHES, SHOLL) if (self.out / name).exists()):
            if not _first_line(path).startswith(",".join(_FIRST_COLUMNS)):
                raise TTAError(f"{path} is not a table of measurements: choose another folder, or pass --overwrite.")
        if others := [
            row["mask"] for row in _rows(self.out / IMAGES) if row["mask"] not in names and not may_drop_rows
        ]:
            raise TTAError(
                f"{self.out / IMAGES} also holds other masks, such as {others[0]}: "
                "measure them all together, choose another folder, or pass --overwrite."
            )

    def write(self, masks: Sequence[MaskFile], progress: Any = iter) -> tuple[list[str], list[str]]:
        """Returns why masks failed, and notes for the user. `progress` wraps the list of masks as it is worked off."""
        with explained(f"Cannot write to {self.out}"):
            self.out.mkdir(parents=True, exist_ok=True)
        named = list(zip(masks, _names(masks), strict=True))
        stems = Counter((mask.path.parent, split_name(mask.path)[0].casefold()) for mask in masks)
        measured = []
        for mask, name in progress(named):
            stem = split_name(Path(name))[0]
            is_alone = stems[mask.path.parent, stem.casefold()] == 1
            measured.append(self._measure(mask, name, stem if is_alone else mask.path.name))
        common = next((one.unit for one in measured if one.unit not in ("", PIXELS, UNNAMED)), "")
        units = [one.unit if one.unit in ("", PIXELS, UNNAMED) else common for one in measured]
        for table in (IMAGES, BRANCHES, SHOLL):
            parts = [
                dict(zip(_FIRST_COLUMNS, (name, mask.verdict, mask.reviewed), strict=True))
                | with_units(part, one.ndim, one.unit, unit)
                for (mask, name), one, unit in zip(named, measured, units, strict=True)
                for part in one.tables.get(table, [])
            ]
            if parts or table != SHOLL or (self.out / table).exists():
                write_table(self.out / table, parts or [dict.fromkeys(_FIRST_COLUMNS, np.empty(0))])
        problems = [f"{name}: {one.problem}" for (_, name), one in zip(named, measured, strict=True) if one.problem]
        return problems, _unit_notes(Counter(filter(None, units))) + _diameter_notes(measured)

    def _measure(self, mask: MaskFile, name: str, stem: str) -> _Measured:
        texts: dict[str, str] = {}
        try:
            with explained(f"Cannot measure {mask.path.name}"):
                tracing = trace(mask.path, image=self._image(mask), **self._options)
                step, texts = tracing.sholl_step(self._sholl_step), dict(tracing.swc_texts())
            is_lost = mask.image is not None and not mask.image.exists()
            lost = [f"{mask.image} was not found, so diameters are the mask's."] * is_lost
            last = {"notes": " ".join(tracing.notes + lost), "status": "ok"}
            tables = {
                IMAGES: [identity(one) | _totals(one) | last for one in tracing.traces],
                BRANCHES: [identity(one) | one.branches for one in tracing.traces],
                SHOLL: [identity(one) | one.sholl(step) for one in tracing.traces if one.lines.roots],
            }
            measured = _Measured(tables, tracing.unit, len(tracing.traced_axes))
        except TTAError as error:
            measured = _Measured({IMAGES: [{"status": str(error)}]}, problem=str(error))
        self._replace_traces(self.out / TRACES / Path(name).parent, stem, mask.path.name, texts)
        return measured

    def _image(self, mask: MaskFile) -> Scan | None:
        if not (mask.image and mask.image.exists()):
            return None
        named = (one for one in images_in(mask.image) if one.name == mask.image_name)
        image = (next(named, None) or only_image(mask.image)).read()
        return (image if self._channel is None else image.with_channel(self._channel)).in_memory()

    @staticmethod
    def _replace_traces(folder: Path, stem: str, mask: str, texts: Mapping[str, str]) -> None:
        """A corrected mask may hold fewer neurons than it did. A file that another program saved since is kept."""
        first_line = f"{FIRST_LINE} from {mask!a}"
        with explained(f"Cannot write to {folder}"):
            for old in folder.glob(f"{glob.escape(stem)}*.swc"):
                if _first_line(old) == first_line:
                    old.unlink()
            for ending, text in texts.items():
                folder.mkdir(parents=True, exist_ok=True)
                names = (f"{stem}{ending}{'_new' * count}.swc" for count in itertools.count())
                path = next(folder / name for name in names if not (folder / name).exists())
                write_text(path, text.replace(FIRST_LINE, first_line, 1))


def _totals(trace: Trace) -> dict[str, Any]:
    """Of a class that is not tubular, a length of 0 would pass into a mean."""
    return {key: value for key, value in trace.summary.items() if trace.is_tubular or key not in _OF_TUBES}


def _unit_notes(units: Counter[str]) -> list[str]:
    notes = [f"Measured in pixels, for lack of a pixel size: {units[PIXELS]} of the masks."] * (PIXELS in units)
    mixed = f"The masks do not share a unit, so {' and '.join(units)} have separate columns: do not compare them."
    return notes + [mixed] * (len(units) > 1)


def _diameter_notes(measured: Iterable[_Measured]) -> list[str]:
    sources = {row.get("diameter_from") for one in measured for row in one.tables[IMAGES]}
    return ["Only some masks have an image, so diameters differ in kind: see diameter_from."] * (
        {"mask", "image"} <= sources
    )


def _names(masks: Sequence[MaskFile]) -> list[str]:
    """Each one's path from the folder that holds them all."""
    paths = [Path(os.path.normpath(mask.path.absolute())) for mask in masks]
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join(part.strip(":\\/") for part in path.parts[shared:]) for path in paths]


def _words(path: Path) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+|[^\W\d_]+", split_name(path)[0].casefold()))


def _first_line(path: Path) -> str:
    with explained(f"Cannot read {path}"), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline().strip()


def _rows(path: Path) -> list[dict[str, str]]:
    """Of a table, if it is there; without the quote that keeps a spreadsheet from running a name."""
    with explained(f"Cannot read {path}"):
        header, *lines = (read_csv(path) if path.exists() else []) or [[]]
    plain = ([cell[1:] if as_text(cell[1:]) == cell else cell for cell in line] for line in lines if any(line))
    return [dict(zip(header, line, strict=False)) for line in plain]
