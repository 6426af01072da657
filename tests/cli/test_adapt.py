import csv
import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from tests.command import napari_tta
from tests.io.test_files import OBLIQUE
from tests.samples import organs, vessels


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for seed, name in enumerate(["a.png", "b.png"]):
        Image.fromarray(vessels(seed=seed)[0]).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


@pytest.fixture
def adapt(vessel_checkpoint, tmp_path):
    return lambda *more, out="out": napari_tta("adapt", *more, "--model", vessel_checkpoint, "--out", tmp_path / out)


def summary(folder):
    with (folder / "summary.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_command_the_api_and_saved_settings_give_the_same_masks(adapt, photos, vessel_checkpoint, tmp_path):
    options = "--preset", "paper", "--seed", 3, "--size", 80, "--set", "learning_rate=0.0003", "--set", "window=9"
    assert adapt(photos, *options).code == 0
    assert adapt(photos, "--settings", tmp_path / "out/settings.json", out="again").code == 0
    stream = tta.Adapter(
        tta.load_model(vessel_checkpoint, size=80), preset="paper", seed=3, learning_rate=3e-4, window=9
    )
    for seed, row in enumerate(summary(tmp_path / "out")):
        image, truth = vessels(seed=seed)
        result = stream.adapt(image)
        assert dice(result.mask > 0, truth) > 0.6
        assert float(row["adic"]) == pytest.approx(result.quality, abs=1e-4)
        for folder in ("out", "again"):
            np.testing.assert_array_equal(Image.open(tmp_path / folder / row["mask"]), result.mask)


def test_a_nifti_mask_has_its_images_shape_affine_and_the_cards_label_values(organ_checkpoint, tmp_path):
    volume, classes = organs()
    nib.save(nib.Nifti1Image(volume.T.astype(np.int16) * 7, OBLIQUE), tmp_path / "heart.nii.gz")
    result = napari_tta(
        "adapt", tmp_path / "heart.nii.gz", "--model", organ_checkpoint, "--method", "tegda", "--out", tmp_path
    )
    assert result.code == 0, result.err
    mask = nib.load(tmp_path / "heart_mask.nii.gz")
    np.testing.assert_allclose(mask.affine, OBLIQUE, atol=1e-5)
    assert (np.asarray(mask.dataobj) == 2 * classes.T).mean() > 0.97


def test_a_broken_file_is_listed_and_the_rest_go_on(adapt, photos, tmp_path):
    Image.open(photos / "a.png").convert("RGBA").save(photos / "=é.PNG")
    Image.open(photos / "a.png").save(photos / "a.jpg")
    tifffile.imwrite(photos / "c.tif", vessels()[0])
    (photos / "broken.jpg").write_bytes((photos / "a.jpg").read_bytes()[:900])
    for name in ("Thumbs.db", "notes.txt", "scan.oib"):
        (photos / name).write_text("x")

    result = adapt(photos, "--method", "source")

    assert result.code == 1
    masks = ["'=é_mask.png", "a.jpg_mask.png", "a.png_mask.png", "b_mask.png", "", "c_mask.tif", ""]
    assert [row["mask"] for row in summary(tmp_path / "out")] == masks
    assert "Cannot read broken.jpg: image file is truncated" in result.err
    assert "scan.oib is not named as" in result.err and "left out: notes.txt" in result.err
    assert "Done: 5 adapted, 2 failed." in result.err


def test_the_same_command_again_keeps_the_masks_and_does_not_take_them_for_inputs(adapt, photos):
    first = adapt(photos, "--method", "source", out="photos")
    assert "[1 of 2, about" in first.out
    for inputs in ([photos], [photos / "*.png"], sorted(photos.glob("[!.]*"))):
        again = adapt(*inputs, "--method", "source", out="photos")
        assert (again.code, again.err.splitlines()[-1]) == (0, "Done: 2 kept from before.")
    assert adapt(photos, "--method", "source", out="elsewhere").out.count("ADIC") == 2
    assert [row["mask"] for row in summary(photos)] == ["a_mask.png", "b_mask.png"]


def test_an_input_is_never_replaced(adapt, photos):
    shutil.copy(photos / "b.png", photos / "a_mask.png")
    result = adapt(photos / "a.png", photos / "a_mask.png", "--overwrite", out="photos")
    assert "never replaced" in result.err
    assert (photos / "a_mask.png").read_bytes() == (photos / "b.png").read_bytes()


def test_results_of_other_settings_are_replaced_only_when_asked(adapt, photos, tmp_path):
    adapt(photos, "--method", "source")
    assert "--overwrite" in adapt(photos, "--method", "ptbn").err
    assert json.loads((tmp_path / "out/settings.json").read_text())["method"] == "source"
    assert adapt(photos, "--method", "ptbn", "--overwrite").code == 0
    assert json.loads((tmp_path / "out/settings.json").read_text())["method"] == "ptbn"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "regions"], "KEY=VALUE"),
        (["--set", "regions=many"], "regions should be a valid integer"),
        (["--size", "big"], "whole number"),
        (["--method", "magic"], "no method 'magic'"),
        (["--settings", "absent.json"], "no such file"),
        (["absent.png"], "does not exist"),
        (["absent*.png"], "Nothing matches"),
        (["--workers", 2, "--scheduler", "tcp://127.0.0.1:1"], "only one"),
    ],
)
def test_a_mistake_is_one_sentence_and_writes_nothing(adapt, photos, tmp_path, options, cause):
    result = adapt(photos, *options)
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert cause in result.err
    assert not (tmp_path / "out").exists()


def test_without_a_display_the_demo_saves_a_vessel_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("napari_tta.cli.demo._has_display", lambda: False)
    result = napari_tta("demo")
    mask, overlay = sorted(tmp_path.glob("*/*.png"))
    assert str(mask) in result.out
    assert str(overlay) in result.out
    assert 0.04 < np.mean(Image.open(mask)) < 0.12
    assert Image.open(overlay).size == Image.open(mask).size == (1411, 1411)
