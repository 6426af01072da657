import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from PIL import Image

import napari_tta as tta
from napari_tta.batch.results import folder as folder_module
from napari_tta.batch.results.folder import NeedsOverwrite, ResultsFolder
from napari_tta.batch.results.snapshots import load_snapshot, save_snapshot
from napari_tta.engine.adapter import Adapter
from napari_tta.errors import TTAError
from napari_tta.methods.catalogue import METHODS
from tests.batch.studies import CONTINUAL, masks, run, save_photos, summary
from tests.samples import vessels

CPU = torch.device("cpu")
FIXTURE = Path(__file__).parents[1] / "fixtures/study-v1"

KILLED_WHILE_WRITING = """
import os, signal, sys
from pathlib import Path
from napari_tta.batch import stream
from napari_tta.batch.results import folder as folder_module
from tests.batch.studies import CONTINUAL, run

def write_mask(path, mask, write=folder_module.write_mask):
    write(path, mask)
    stream.SNAPSHOT_SECONDS = 0 if path.name == "01_mask.png" else 3600
    if path.name == "04_mask.png":
        os.kill(os.getpid(), signal.SIGKILL)

folder_module.write_mask = write_mask
run(*map(Path, sys.argv[1:]), **CONTINUAL)
"""


@pytest.fixture
def adapted(monkeypatch):
    """The names of the images that are adapted to, replays included."""
    names, adapt = [], Adapter.adapt
    monkeypatch.setattr(Adapter, "adapt", lambda self, scan, marks: names.append(scan.path.stem) or adapt(self, scan))
    return names


@pytest.fixture
def unbroken(checkpoint, tmp_path):
    """The masks of one run, which would show a stream that lost its state."""
    run(checkpoint, save_photos(tmp_path / "all", 6), tmp_path / "unbroken", **CONTINUAL)
    run(checkpoint, tmp_path / "all/05.png", tmp_path / "alone", **CONTINUAL)
    assert masks(tmp_path / "alone")["05_mask.png"] != masks(tmp_path / "unbroken")["05_mask.png"]
    return masks(tmp_path / "unbroken")


@pytest.mark.skipif(sys.platform == "win32", reason="There is no SIGKILL")
def test_a_killed_stream_replays_from_its_snapshot(unbroken, adapted, checkpoint, tmp_path):
    photos, out = tmp_path / "all", tmp_path / "out"
    command = [sys.executable, "-c", KILLED_WHILE_WRITING, checkpoint, photos, out]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], check=False).returncode == -signal.SIGKILL
    assert (len(masks(out)), len(list(out.glob(".partial-*")))) == (4, 1)

    run(checkpoint, photos, out, **CONTINUAL)

    assert (masks(out), adapted) == (unbroken, ["02", "03", "04", "05"])
    assert (list(out.rglob(".partial-*")), len(summary(out))) == ([], 6)


@pytest.mark.parametrize("damaged", [False, True])
def test_added_files_go_on_from_the_end_of_the_stream(damaged, unbroken, adapted, checkpoint, photos, tmp_path):
    run(checkpoint, photos, tmp_path / "out", **CONTINUAL)
    if damaged:
        ResultsFolder(tmp_path / "out").snapshot_path("00_mask.png").write_bytes(b"PK")
    adapted.clear()
    run(checkpoint, save_photos(photos, 2, first=4), tmp_path / "out", **CONTINUAL)
    assert (masks(tmp_path / "out"), len(adapted)) == (unbroken, 6 if damaged else 2)


def test_failed_files_leave_the_stream_as_it_was(unbroken, checkpoint, tmp_path, monkeypatch):
    photos, out, write_mask, carried = (
        tmp_path / "all",
        tmp_path / "out",
        folder_module.write_mask,
        Adapter.carried,
    )
    (photos / "00_unreadable.png").write_text("x")
    for name in ("01_unadaptable", "02_unwritable"):
        Image.fromarray(vessels(seed=9)[0]).save(photos / f"{name}.png")

    def write_or_fail(path, mask):
        if "unwritable" in path.name:
            raise TTAError("No.")
        write_mask(path, mask)

    def fail_at_the_end(adapter):
        if adapter._latest and "unadaptable" in adapter._latest.image.scan.path.name:
            raise TTAError("No.")
        return carried(adapter)

    monkeypatch.setattr(folder_module, "write_mask", write_or_fail)
    monkeypatch.setattr(Adapter, "carried", fail_at_the_end)
    for _ in range(2):
        assert sum(not row.mask for row in run(checkpoint, photos, out, **CONTINUAL)) == 3
        assert masks(out) == unbroken


def test_a_file_put_into_a_stream_outdates_the_masks_after_it(unbroken, checkpoint, tmp_path):
    photos, out = tmp_path / "all", tmp_path / "out"
    run(checkpoint, photos / "0[!2].png", out, **CONTINUAL)
    with pytest.raises(NeedsOverwrite, match=r"03_mask\.png was made after other images"):
        run(checkpoint, photos, out, **CONTINUAL)
    run(checkpoint, photos, out, overwrite=True, **CONTINUAL)
    assert masks(out) == unbroken


@pytest.mark.parametrize("method", [name for name in METHODS if "continual" in METHODS[name].settings.model_fields])
def test_every_methods_state_survives_a_snapshot(method, vessel_net, tmp_path):
    adapter = tta.Adapter(tta.load_model(vessel_net), method, device="cpu", continual=True)
    adapter.adapt(vessels((64, 64))[0])
    save_snapshot(tmp_path / "state.pt", "lineage", adapter.carried(), CPU)
    expected = adapter.adapt(vessels((64, 64), seed=1)[0]).probability
    adapter.resume(load_snapshot(tmp_path / "state.pt", method, CPU)[1])
    assert (adapter.adapt(vessels((64, 64), seed=1)[0]).probability == expected).all()


@dataclass
class Foreign:
    path: str

    def __post_init__(self):
        Path(self.path).touch()

    def __reduce__(self):
        return Foreign, (self.path,)


def test_a_snapshot_builds_nothing_but_methods_states(tmp_path):
    foreign = Foreign(str(tmp_path / "built"))
    (tmp_path / "built").unlink()
    named = {"module": __name__, "class": "Foreign", "parts": vars(foreign)}
    torch.save(torch.load(next(FIXTURE.glob("*.pt"))) | {"state": named}, tmp_path / "named.pt")
    torch.save(foreign, tmp_path / "pickled.pt")
    assert [load_snapshot(tmp_path / name, "tegda", CPU) for name in ("named.pt", "pickled.pt")] == [None, None]
    assert not (tmp_path / "built").exists()


def test_resume_state_of_a_newer_version_is_refused(tmp_path):
    old = ResultsFolder(tmp_path)
    shutil.copytree(FIXTURE, old.folder)
    path = old.snapshot_path("00_mask.png")
    assert old.manifest() and load_snapshot(path, "tegda", CPU)

    torch.save(torch.load(path) | {"format_version": 99}, path)
    old.manifest_path.write_text('{"format_version": 99}')
    for read in (old.manifest, lambda: load_snapshot(path, "tegda", CPU)):
        with pytest.raises(TTAError, match="format version 99, which needs a newer napari-tta"):
            read()
