import errno
import gc
import os
import shutil
import sys
import weakref
from threading import Event

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

import napari_tta as tta
from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.batch.progress import Progress
from napari_tta.batch.results import folder as folder_module
from napari_tta.batch.results import summary
from napari_tta.batch.results.folder import NeedsOverwrite, ResultsFolder
from napari_tta.batch.results.summary import EDITED, OUTDATED, SummaryRow
from napari_tta.engine.adapter import Adapter
from napari_tta.errors import OutOfMemory, TTAError
from napari_tta.io.files import read_image, write_mask
from tests.batch import studies
from tests.batch.studies import masks, run, save_model, save_photos
from tests.io.test_files import OBLIQUE
from tests.samples import organs, tiny_unet, trained, vessels


@pytest.mark.parametrize("change", ["setting", "tile", "card", "weights", "contents"])
def test_results_of_anything_else_are_neither_reused_nor_replaced_unasked(change, checkpoint, photos, tmp_path):
    out = tmp_path / "out"
    run(checkpoint, photos, out)
    before = masks(out)
    choices = {"setting": {"threshold": 0.9}, "tile": {"tile": 48}, "card": {"card": {"size": 32}}}.get(change, {})
    if change == "weights":
        checkpoint = save_model(tiny_unet(), tmp_path)
    if change == "contents":
        shutil.copy(photos / "00.png", photos / "03.png")

    with pytest.raises(NeedsOverwrite, match="--overwrite"):
        run(checkpoint, photos, out, **choices)
    assert masks(out) == before

    rows = run(checkpoint, photos, out, overwrite=True, **choices)
    assert [row.reused for row in rows] == [change == "contents"] * 3 + [False]
    run(checkpoint, photos, tmp_path / "fresh", **choices)
    assert masks(out) == masks(tmp_path / "fresh")


def test_a_study_can_move_with_its_checkpoint(checkpoint, photos, tmp_path):
    run(checkpoint, photos, tmp_path / "out")
    moved = shutil.copytree(checkpoint.parent, tmp_path / "model") / checkpoint.name
    rows = run(moved, photos.rename(tmp_path / "moved"), (tmp_path / "out").rename(tmp_path / "results"))
    assert [row.reused for row in rows] == [True] * 4
    assert [row["input"] for row in studies.summary(tmp_path / "results")] == [row.input for row in rows]


def test_a_corrected_mask_is_kept_and_a_foreign_file_is_in_the_way(checkpoint, photos, tmp_path):
    out = tmp_path / "out"
    run(checkpoint, photos, out)
    Image.new("L", (64, 64), 1).save(out / "01_mask.png")
    corrected = masks(out)
    assert run(checkpoint, photos, out)[1].status == EDITED
    assert masks(out) == corrected
    save_photos(photos, 1, first=4)
    (out / "04_mask.png").write_text("mine")
    with pytest.raises(NeedsOverwrite, match=r"04_mask\.png exists"):
        run(checkpoint, photos, out)


def test_the_summary_marks_masks_that_are_left_from_other_settings(checkpoint, photos, tmp_path):
    run(checkpoint, photos, tmp_path / "out")
    run(checkpoint, photos / "03.png", tmp_path / "out", overwrite=True, threshold=0.7)
    assert [row["status"] for row in studies.summary(tmp_path / "out")] == [OUTDATED] * 3 + ["ok"]


def test_a_resumed_study_keeps_the_tile_that_memory_first_allowed(checkpoint, photos, tmp_path, monkeypatch):
    out = tmp_path / "out"
    run(checkpoint, photos, tmp_path / "roomy", method="ptbn")
    with monkeypatch.context() as cramped:
        cramped.setattr("napari_tta.engine.adapter.fitting_tile", lambda *_: 48)
        run(checkpoint, photos, out, method="ptbn")
    before, settings = masks(out), (out / "settings.json").read_text()
    (out / "02_mask.png").unlink()
    tiles, adapt = [], Adapter.adapt
    monkeypatch.setattr(
        Adapter, "adapt", lambda self, scan, marks: tiles.append(self.settings.tile) or adapt(self, scan)
    )

    run(checkpoint, photos, out, method="ptbn")

    assert (tiles, masks(out), (out / "settings.json").read_text()) == ([48], before, settings)
    assert all(row.reused for row in run(checkpoint, photos, out, method="ptbn", tile=48))


def test_channel_files_are_one_case_unless_incomplete_or_misaligned(tmp_path):
    module = trained(tiny_unet(channels=2), lambda seed: vessels((48, 48), seed, lines=1), steps=20)
    card = {"arguments": {"channels": 2}, "channel_suffixes": ["_t1ce", "_t1"], "normalize": "minmax"}
    checkpoint = save_model(module, tmp_path, **card)
    volumes = {"_t1ce": vessels((2, 48, 40))[0].T, "_t1": organs((2, 48, 40))[0].T}
    shifted = OBLIQUE + np.eye(4, k=3)
    for name in ("whole", "half", "shifted"):
        (tmp_path / name).mkdir()
        for suffix, volume in list(volumes.items())[name == "half" :]:
            affine = shifted if (name, suffix) == ("shifted", "_t1") else OBLIQUE
            nib.save(nib.Nifti1Image(volume, affine), tmp_path / name / f"{name}{suffix}.nii.gz")
    nib.save(nib.Nifti1Image(volumes["_t1"], OBLIQUE), tmp_path / "whole/whole_seg.nii.gz")

    half, misaligned, labels, whole = run(checkpoint, tmp_path / "*/*.nii.gz", tmp_path / "out")

    assert "no file for _t1ce" in half.status
    assert "not aligned" in misaligned.status
    assert "does not end as a channel" in labels.status
    nib.save(nib.Nifti1Image(np.stack(list(volumes.values()), -1), OBLIQUE), tmp_path / "joined.nii")
    expected = tta.Adapter(tta.load_model(checkpoint, trust=True), "source").adapt(tmp_path / "joined.nii").mask
    mask = nib.load(tmp_path / "out" / whole.mask)
    assert (whole.mask, expected.any()) == ("whole_mask.nii.gz", True)
    np.testing.assert_array_equal(mask.dataobj, expected)
    np.testing.assert_allclose(mask.affine, OBLIQUE, atol=1e-5)


@pytest.mark.parametrize("inputs", [".", "*"])
def test_exports_beside_the_inputs_are_skipped_and_are_no_failures(inputs, checkpoint, photos, tmp_path):
    for name in ("renamed.png", "renamed.tif", "renamed.nii.gz"):
        write_mask(photos / name, read_image(photos / "00.png"))
    for name in ("00_mask.png", "01_probability.tif", "01_adic.tif", "face_mask.png"):
        Image.open(photos / "00.png").save(photos / name)
    for name in ("00_settings.json", "00_adapted.safetensors", "settings.json", "other_settings.json"):
        (photos / name).write_text("{}")

    rows = run(checkpoint, photos / inputs, tmp_path / "out")

    assert [row.mask for row in rows] == [*(f"0{n}_mask.png" for n in range(4)), "face_mask_mask.png"]
    with pytest.raises(TTAError, match="not taken for inputs"):
        run(checkpoint, photos / "renamed.*", tmp_path / "out")


def test_a_stack_gets_one_mask_and_never_among_its_slices(checkpoint, photos, tmp_path):
    assert [row.mask for row in run(checkpoint, photos, tmp_path / "out", stacks=True)] == ["photos_mask.tif"]
    assert [row.reused for row in run(checkpoint, tmp_path / "*", tmp_path / "out", stacks=True)] == [True]
    with pytest.raises(TTAError, match="pass for a slice"):
        run(checkpoint, photos, photos, stacks=True)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names")
def test_odd_names_cost_only_their_own_rows(checkpoint, photos, tmp_path):
    (photos / "00.png").rename(photos / os.fsdecode(b"caf\xe9.png"))
    (photos / "01.png").rename(photos / f"{'x' * 250}.png")
    (photos / "gone.png").symlink_to("nowhere")
    for reused in (False, True):
        rows = run(checkpoint, photos, tmp_path / "out")
        assert [(bool(row.mask), row.reused) for row in rows] == [(True, reused)] * 3 + [(False, False)] * 2


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), OSError("9 asked, 4 written")])
def test_a_full_disk_ends_the_study_without_a_half_written_file(error, checkpoint, photos, tmp_path, monkeypatch):
    out, save = tmp_path / "out", Image.Image.save

    def fill_up(picture, path, **options):
        if path.name == "02_mask.png":
            path.write_bytes(b"\x89PNG")
            raise error
        save(picture, path, **options)

    with monkeypatch.context() as full:
        full.setattr(Image.Image, "save", fill_up)
        with pytest.raises(TTAError, match=r"out.02_mask\.png: (no space left|the disk seems to be full)"):
            run(checkpoint, photos, out)
    assert (sorted(masks(out)), list(out.rglob(".partial-*"))) == (["00_mask.png", "01_mask.png"], [])
    assert [row.reused for row in run(checkpoint, photos, out)] == [True, True, False, False]


def test_two_studies_do_not_share_a_folder(checkpoint, photos, tmp_path):
    with ResultsFolder(tmp_path / "out").claimed(), pytest.raises(TTAError, match="Another study"):
        run(checkpoint, photos, tmp_path / "out")


def test_reading_and_writing_happen_during_adaptation(checkpoint, photos, tmp_path, monkeypatch):
    """Each waits for the other, so taking turns would fail."""
    adapting, read, written = Event(), Event(), Event()
    adapt, read_case, write_mask, met = Adapter.adapt, StudyInput.read, folder_module.write_mask, []

    def during(done):
        met.append(adapting.wait(20))
        done.set()

    def adapt_slowly(adapter, scan, marks):
        if scan.path.name == "01.png":
            adapting.set()
            met.append(read.wait(20) and written.wait(20))
        return adapt(adapter, scan)

    monkeypatch.setattr(Adapter, "adapt", adapt_slowly)
    monkeypatch.setattr(
        StudyInput, "read", lambda c, *a: (c.path.name == "02.png" and during(read)) or read_case(c, *a)
    )
    monkeypatch.setattr(
        folder_module,
        "write_mask",
        lambda path, mask: (path.name == "00_mask.png" and during(written)) or write_mask(path, mask),
    )
    run(checkpoint, photos, tmp_path / "out")
    assert met == [True] * 3


def test_images_in_memory_and_saves_of_the_summary_do_not_grow_with_the_study(checkpoint, tmp_path, monkeypatch):
    read_case, images, alive, saves = StudyInput.read, [], [], []

    def read(*arguments):
        scan = read_case(*arguments)
        images.append(weakref.ref(scan.data))
        alive.append(sum(image() is not None for image in images))
        return scan

    monkeypatch.setattr(StudyInput, "read", read)
    monkeypatch.setattr(summary, "write_csv", lambda path, *_, **__: saves.append(path.touch()))
    monkeypatch.setattr(summary, "_LEAST_PAUSE_SECONDS", 3600)
    gc.disable()  # Arrays are too few to wake the collector, so they must go without it.
    try:
        run(checkpoint, save_photos(tmp_path / "photos", 12), tmp_path / "out", **studies.CONTINUAL)
    finally:
        gc.enable()
    assert (len(images), len(saves)) == (12, 2)
    assert max(alive) <= 4


def test_the_time_left_ignores_masks_that_were_kept():
    progress = Progress(100, iter([0, 50, 80, 110]).__next__)
    progress.note(SummaryRow("a", "a_mask.png", reused=True))
    assert str(progress) == "1 of 100"
    for name in "bc":
        progress.note(SummaryRow(name, f"{name}_mask.png"))
    assert str(progress) == "3 of 100, about 48 min left"


@pytest.mark.parametrize("tile", [0, 256])
def test_only_a_tile_that_the_user_did_not_set_may_shrink(tile, checkpoint, photos, tmp_path, monkeypatch):
    adapt = Adapter.adapt

    def adapt_in_little_memory(adapter, scan, marks):
        if adapter.settings.tile:  # The engine shrinks only tiles that are left to it.
            raise OutOfMemory("Memory ran out.")
        return adapt(adapter, scan)

    monkeypatch.setattr(Adapter, "adapt", adapt_in_little_memory)
    assert {row.status for row in run(checkpoint, photos, tmp_path / "out", tile=tile)} == {
        "Memory ran out." if tile else "ok"
    }
