"""A results folder and the provenance of its masks: a small file for each, so that workers need no lock."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from napari_tta.batch.digests import digest_of, file_digest
from napari_tta.calibration.study import StudyCalibration
from napari_tta.errors import TTAError, explained
from napari_tta.io.atomic import atomically, write_text
from napari_tta.io.files import split_name, write_mask
from napari_tta.io.marks import marks_path
from napari_tta.io.scan import Scan
from napari_tta.stored import Stored

SUMMARY, SETTINGS = "summary.csv", "settings.json"
KEPT = "_kept"
"""Added to the stem of a person's file that has made way for a new one."""
S = TypeVar("S", bound=Stored)


class NeedsOverwrite(TTAError):
    """The error for results of other settings or inputs that are in the way, and go only if the user says so."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.reason}: choose another folder, or pass --overwrite."


class Manifest(Stored):
    """The identity of a study: all that decides its masks, except the images.

    Its hashes are over the settings and the card's defaults of its `format_version`.
    """

    model: str
    """A hash of the weights and the card."""
    settings: str
    """A hash of all settings but the tile."""
    tile: int
    tile_fits_memory: bool
    """Otherwise the user chose it."""
    calibration: StudyCalibration | None = None
    """What was chosen once, when the study began."""

    @classmethod
    def migrated(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """It keeps its version, since every mask's record holds its hashes."""
        return fields

    @property
    def digest(self) -> str:
        return digest_of(
            self.model, self.settings, self.tile, *[self.calibration.model_dump()] if self.calibration else []
        )


class MaskRecord(Stored):
    """The provenance and the scores of one mask."""

    input: str
    image: str = ""
    """Its name, where the input's file holds several."""
    mask: str
    manifest_digest: str
    input_digest: str
    lineage: str
    """A hash of the manifest and of the images before this one in a continual stream."""
    mask_digest: str = ""
    adic: float
    verdict: str = ""
    """good, check or failed. The first release gave none."""
    reason: str = ""
    notes: str = ""
    components: int
    seconds: float
    version: str = "0.1.0"
    """Of the napari-tta that made the mask. The first release did not record it."""
    kept_as: str = ""
    """Where the file went that stood in this mask's place, if a person had made or changed it."""
    marks_digest: str = ""
    """Of the marks file beside the mask when that was made; empty if there was none."""
    reviewed: bool = False
    """Whether a person has approved the mask, so that no study may replace it."""


class _Fingerprints(Stored):
    """Hashes of what a study wrote into a file that people edit. Whatever else is in that file is theirs."""

    digests: list[str]


@dataclass(frozen=True)
class ResultsFolder:
    """The folder `out` with a study's masks, and its hidden subfolder with the manifest, records and snapshots."""

    out: Path

    @property
    def folder(self) -> Path:
        return self.out / ".napari-tta"

    @property
    def manifest_path(self) -> Path:
        return self.folder / "study.json"

    def record_path(self, mask: str) -> Path:
        return self.folder / f"mask-{_short(mask)}.json"

    def snapshot_path(self, first_mask: str) -> Path:
        return self.folder / f"stream-{_short(first_mask)}.pt"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """For one study at a time. The system frees the lock of one that was killed."""
        lock = FileLock(self.folder / "lock", timeout=0)
        with explained(f"Cannot write to {self.out}"):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise TTAError(f"Another study is writing to {self.out}: wait, or choose another folder.") from None
        try:
            yield
        finally:
            lock.release()

    def clear_partial_files(self, masks: Iterable[str]) -> None:
        folders = {self.out, self.folder, *((self.out / mask).parent for mask in masks if mask)}
        for leftover in [leftover for folder in folders for leftover in folder.glob(".partial-*")]:
            shutil.rmtree(leftover, ignore_errors=True)

    def manifest(self) -> Manifest | None:
        return _read(Manifest, self.manifest_path)

    def save_manifest(self, manifest: Manifest) -> None:
        _write(manifest, self.manifest_path)

    def record(self, mask: str) -> MaskRecord | None:
        """Of a mask that is still there."""
        return _read(MaskRecord, self.record_path(mask)) if (self.out / mask).exists() else None

    def records(self, *, deleted_too: bool = False) -> list[MaskRecord]:
        found = (_read(MaskRecord, path) for path in self.folder.glob("mask-*.json"))
        wanted = (one for one in found if one and (deleted_too or (self.out / one.mask).exists()))
        return sorted(wanted, key=lambda one: (one.input, one.image, one.mask))

    def fingerprints(self, name: str) -> set[str]:
        stored = _read(_Fingerprints, self.folder / f"written-{name}.json")
        return set(stored.digests if stored else ())

    def save_fingerprints(self, name: str, digests: Iterable[str]) -> None:
        """Before the file itself, and with those of the file on disk, so that a kill in between misleads nobody."""
        _write(_Fingerprints(digests=sorted(digests)), self.folder / f"written-{name}.json")

    def keep(self, name: str) -> str:
        """Copy a file that is about to be replaced to a free name beside it, and return that name."""
        path = self.out / name
        stem = split_name(path)[0] if split_name(path)[1] else path.stem
        numbers = (f"_{number}" * (number > 1) for number in count(1))
        copies = (path.with_name(f"{stem}{KEPT}{number}{path.name[len(stem) :]}") for number in numbers)
        copy = next(one for one in copies if not one.exists() or file_digest(one) == file_digest(path))
        with atomically(copy) as partial:
            shutil.copy2(path, partial)
        return copy.relative_to(self.out).as_posix()

    def is_edited(self, record: MaskRecord) -> bool:
        return file_digest(self.out / record.mask) != record.mask_digest

    def marks_digest(self, mask: str) -> str:
        """Of the marks that lie beside a mask now."""
        path = marks_path(self.out / mask)
        return file_digest(path) if path.exists() else ""

    def save_record(self, record: MaskRecord) -> None:
        _write(record, self.record_path(record.mask))

    def save(self, mask: Scan, record: MaskRecord) -> MaskRecord:
        """In this order, a kill at any point leaves no mask with a missing record, or with another's."""
        path, earlier = self.out / record.mask, self.record(record.mask)
        with explained(f"Cannot write {path}"):
            path.parent.mkdir(parents=True, exist_ok=True)
        with atomically(path) as partial:
            write_mask(partial, mask)
            if path.exists() and (earlier is None or self.is_edited(earlier)):
                record = record.changed(kept_as=self.keep(record.mask))
            path.unlink(missing_ok=True)
            self.save_record(record.changed(mask_digest=file_digest(partial)))
        return record


def _short(name: str) -> str:
    return digest_of(name)[:32]


def _read(kind: type[S], path: Path) -> S | None:
    """A damaged file vouches for nothing, like a missing one."""
    with explained(f"Cannot read {path}"):
        try:
            fields = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return kind.model_validate(fields)


def _write(document: Stored, path: Path) -> None:
    # Unlike pydantic, json can write a file name that is not valid Unicode.
    write_text(path, json.dumps(document.model_dump(), indent=2) + "\n")
