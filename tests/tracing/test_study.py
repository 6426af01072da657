"""`napari-tta measure` and the tables of a study."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from napari_tta.analysis.tracing import study
from tests.command import napari_tta
from tests.samples import vessels
from tests.tubes import lines, neuron

LINE = lines((40, 120), ((20.2, 10), (20.2, 110)), radius=3)


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "masks").mkdir()


def save(name, mask, step=None, unit=None):
    if step:
        tifffile.imwrite(name, mask.astype(np.uint8), imagej=True, resolution=(1 / step,) * 2, metadata={"unit": unit})
    else:
        Image.fromarray(mask.astype(np.uint8) * 255).save(name)


def measure(*arguments):
    return napari_tta("measure", *arguments, "--out", "out")


def test_units_are_converted_or_kept_apart():
    save("masks/a.tif", LINE, 0.5, "um")
    save("masks/b.tif", LINE, 250, "nm")
    save("masks/=c.png", LINE)
    result = measure("masks")
    assert result.code == 0 and "do not share a unit" in result.err
    for name in ("images", "branches"):
        table = pd.read_csv(f"out/{name}.csv")
        assert table["mask"].tolist() == ["'=c.png", "a.tif", "b.tif"]
        np.testing.assert_allclose(table[["length_px", "length_um"]].T, [[100, np.nan, np.nan], [np.nan, 50, 25]], 0.02)
    images = pd.read_csv("out/images.csv")
    np.testing.assert_allclose(images["length_density_per_um"], images["length_um"] / images["field_area_um2"], 1e-5)
    assert "in pixels" in images["notes"][0]
    assert measure("masks", "--spacing", "2", "--unit", "mm").code == 0
    np.testing.assert_allclose(pd.read_csv("out/images.csv")["length_mm"], 200, rtol=0.02)


def test_a_summary_gives_the_verdict_and_the_image(tmp_path):
    save("masks/a.png", LINE)
    save("masks/a_mask.png", ndimage.binary_dilation(LINE, iterations=2))
    (tmp_path / "masks/summary.csv").write_text(f"input;mask;verdict\n{tmp_path / 'masks/a.png'};a_mask.png;check\n")
    assert measure("masks").code == 0
    ((_, image),), ((_, branch),) = (pd.read_csv(f"out/{name}.csv").iterrows() for name in ("images", "branches"))
    assert (image["verdict"], branch["verdict"], image["diameter_from"]) == ("check", "check", "image")
    assert (branch["mean_diameter_px"], branch["mask_diameter_px"]) == pytest.approx((6, 10), rel=0.05)


def test_adapt_measures_a_study_in_mirrored_folders_and_again_after_a_correction(tmp_path, vessel_checkpoint):
    for mouse in "ab":
        (tmp_path / "photos" / mouse).mkdir(parents=True)
        Image.fromarray(vessels()[0]).save(f"photos/{mouse}/cell.png")
    command = "adapt", "photos", "--model", vessel_checkpoint, "--method", "source", "--out", "out", "--measure"
    for pieces in ([3, 3], [3, 1]):
        assert napari_tta(*command).code == 0
        table = pd.read_csv("out/images.csv")
        assert (table["mask"].tolist(), table["pieces"].tolist()) == (["a/cell_mask.png", "b/cell_mask.png"], pieces)
        assert set(table["verdict"]) == {"good"} and (tmp_path / "out/traces/b/cell_mask.swc").exists()
        save("out/b/cell_mask.png", vessels(lines=1)[1])


def test_images_are_paired_by_name_and_never_with_another_specimen(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("images/cell_1.png", "images/cell_10.png", "masks/cell_1_mask.png"):
        save(name, LINE)
    (paired,) = study.with_images(study.find_masks([tmp_path / "masks"]), tmp_path / "images")
    assert paired.image.name == "cell_1.png"
    (tmp_path / "images/cell_1.png").unlink()
    assert "exactly one image" in measure("masks", "--images", "images").err


def test_a_corrected_mask_is_traced_again_and_its_old_neurons_go(tmp_path):
    save("masks/a.png", np.hstack([neuron(2), neuron(2)]))
    save("masks/b.png", LINE)
    tables, masks = study.StudyTables(tmp_path / "out"), study.find_masks([tmp_path / "masks"])
    tables.write(masks)
    assert sorted(file.name for file in tmp_path.glob("out/traces/*")) == ["a_neuron1.swc", "a_neuron2.swc", "b.swc"]
    assert pd.read_csv("out/sholl.csv").groupby("neuron")["crossings"].max().tolist() == [3, 3]
    save("masks/a.png", LINE)
    tables.write(masks)
    assert pd.read_csv("out/images.csv")["branches"].tolist() == [1, 1]
    assert pd.read_csv("out/sholl.csv").empty
    assert sorted(file.name for file in tmp_path.glob("out/traces/*")) == ["a.swc", "b.swc"]


def test_a_bad_file_gets_a_row_and_a_lump_no_length(tmp_path):
    save("masks/block.png", np.pad(np.ones((9, 9)), 2))
    save("masks/line.png", LINE)
    (tmp_path / "masks/torn.png").write_text("not a picture")
    result = measure("masks")
    table = pd.read_csv("out/images.csv")
    assert result.code == 1 and "torn.png" in result.err
    assert table["status"].eq("ok").tolist() == [True, True, False]
    assert table["length_px"].isna().tolist() == [True, False, True]
    assert table["area_px2"][0] == 81


def test_nothing_else_is_replaced(tmp_path):
    save("masks/a.png", LINE)
    save("masks/b.png", LINE)
    assert measure("masks/a.png").code == 0
    assert "also holds other masks" in measure("masks/b.png").err
    (tmp_path / "out/traces/a.swc").write_text("# Edited in SNT")
    assert measure("masks").code == measure("masks").code == 0
    assert (tmp_path / "out/traces/a.swc").read_text() == "# Edited in SNT"
    assert len(list(tmp_path.glob("out/traces/*"))) == 3
    (tmp_path / "out/images.csv").write_text("my,notes")
    assert "not a table of measurements" in measure("masks").err
    assert measure("masks", "--overwrite").code == 0


def test_masks_of_one_name_stay_apart(tmp_path):
    (tmp_path / "more").mkdir()
    for name in ("masks/a.png", "masks/a.tif", "more/a.png"):
        save(name, LINE)
    assert measure("masks", "more", "more/a.png").code == 0
    assert pd.read_csv("out/images.csv")["mask"].tolist() == ["masks/a.png", "masks/a.tif", "more/a.png"]
    assert len(list(tmp_path.glob("out/traces/*/*.swc"))) == 3


def test_the_command_loads_no_slow_library():
    save("masks/a.png", LINE)
    code = (
        "import sys; from napari_tta.cli.main import app\n"
        "app(['measure', 'masks', '--out', 'out'], standalone_mode=False)\n"
        "print(*{'torch', 'pandas', 'qtpy', 'skimage.morphology'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
