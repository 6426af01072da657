"""evaluate and compare, as a user runs them."""

import csv
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import stats

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from napari_tta.errors import TTAError
from napari_tta.methods.baselines.tent import TENT
from napari_tta.methods.catalogue import METHODS
from tests.command import napari_tta
from tests.samples import organs, tiny_unet, vessels

THICK_SLICES = np.diag([0.5, 2.0, 8.0, 1.0])


@pytest.fixture
def save(tmp_path):
    def save(name, data, affine=THICK_SLICES):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if name.endswith(".nii.gz"):
            image = nib.Nifti1Image(data, affine)
            image.header.set_xyzt_units("mm")
            nib.save(image, path)
        elif name.endswith(".tif"):
            tifffile.imwrite(path, data, photometric="minisblack")
        else:
            (data if isinstance(data, Image.Image) else Image.fromarray(data)).save(path)

    return save


@pytest.fixture
def evaluate(tmp_path):
    return lambda *more: napari_tta("evaluate", tmp_path / "masks", tmp_path / "labels", *more)


@pytest.fixture
def compare(tmp_path, monkeypatch):
    def compare(model, *more):
        monkeypatch.setattr(tta, "load_model", lambda *_, **__: model)
        folders = tmp_path / "images", tmp_path / "labels"
        return napari_tta("compare", *folders, "--model", "any", "--out", tmp_path / "out", "--overwrite", *more)

    return compare


@pytest.fixture
def table(tmp_path):
    def table(name="table.csv"):
        with (tmp_path / "out" / name).open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return table


def line(stop=40):
    mask = np.zeros((21, 40), np.uint8)
    mask[10, :stop] = 1
    return mask


def blocks(values=(1, 2, 4), shift=0):
    mask = np.zeros((40, 20, 3), np.uint8)
    for index, value in enumerate(values):
        mask[2 + 10 * index : 12 + 10 * index, 5 + shift] = value
    return mask


def palette(mask):
    picture = Image.fromarray(mask).convert("P")
    picture.putpalette([0, 0, 0, 200, 30, 30])
    return picture


def test_binary_labels_in_any_encoding_pair_by_name(save, evaluate, table, tmp_path):
    for index, labels in enumerate([line() * 255, line() * 254, line() > 0, palette(line())]):
        save(f"labels/={index}_manual1.png", labels)
        save(f"masks/={index}_test_mask.png", line(20))
    save("labels/9|*a*_manual1.png", line())
    result = evaluate("--out", tmp_path / "out")
    assert result.code == 0, result.err
    assert "| foreground | 66.67 ± 0.00 | 66.67 ± 0.00 | 0.00 ± 0.00 | 18.05 ± 0.00 " in result.out
    assert r"1 of the label files, such as 9\|\*a\*\_manual1.png" in result.out
    assert (tmp_path / "out/table.md").read_text(encoding="utf-8") == result.out
    assert [row["file"] for row in table("scores.csv")] == [f"'={index}_test_mask.png" for index in range(4)]
    assert np.ptp(np.asarray(Image.open(tmp_path / "out/plot.png"))) > 0
    assert "--overwrite" in evaluate("--out", tmp_path / "out").err
    assert "holds inputs" in evaluate("--out", tmp_path / "labels", "--overwrite").err


def test_groups_are_scored_in_millimetres_and_a_miss_is_told(save, evaluate, table, tmp_path):
    save("labels/a.nii.gz", blocks())
    save("masks/a_mask.nii.gz", blocks((2, 1, 1), shift=3))
    result = evaluate("--group", "WT=1,2,4", "--group", "ET=4", "--out", tmp_path / "out")
    diagonal = np.linalg.norm([20, 40, 24])
    distances = {row["region"]: float(row["hd95"]) for row in table()}
    assert distances == pytest.approx({"WT": 6, "ET": diagonal, "mean": 3 + diagonal / 2})
    assert "HD95 (mm)" in result.out and "Region ET: in 1 of 1 files" in result.out


@pytest.mark.parametrize(
    ("mask", "affine", "options", "complaint"),
    [
        (blocks((1, 2, 3)), THICK_SLICES, [], "no label has 3"),
        (blocks()[1:], THICK_SLICES, [], "has shape (39, 20, 3)"),
        (blocks(), np.diag([-0.5, 2, 8, 1]), [], "different affines"),
        (blocks() / 8, THICK_SLICES, [], "not a mask"),
        (blocks(), THICK_SLICES, ["--group", "A=7"], "any value of the group A"),
        (blocks(), THICK_SLICES, ["--group", "A"], "as in WT=1,2,4"),
    ],
)
def test_a_mismatch_gets_a_sentence_and_no_score(save, evaluate, mask, affine, options, complaint):
    save("labels/a.nii.gz", blocks())
    save("masks/a_mask.nii.gz", mask, affine)
    result = evaluate(*options)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert complaint in result.err


def test_a_score_size_keeps_thin_lines_and_physical_distances(save, evaluate, table, tmp_path):
    volume = np.zeros((96, 96, 3), np.uint8)
    volume[:, 10] = 1
    save("labels/a.nii.gz", volume)
    save("masks/a_mask.nii.gz", np.roll(volume, 9, axis=1))
    assert evaluate("--score-size", 32, "--out", tmp_path / "out").code == 0
    assert [float(table()[0][name]) for name in ("hd95", "betti_error", "one_empty")] == [18, 0, 0]


def test_a_stack_with_three_columns_is_not_taken_for_colours(save, evaluate):
    save("labels/a.tif", blocks())
    save("masks/a_mask.tif", blocks())
    assert evaluate().out.count("| 100.00   | 100.00 ") == 4


@pytest.fixture
def photos(save):
    cases = [vessels((48, 48), seed, lines=1) for seed in range(3)]
    cases = [(image // (index + 1) + 30, truth) for index, (image, truth) in enumerate(cases)]
    for index, (image, truth) in enumerate(cases):
        save(f"images/{index}_test.png", image)
        save(f"labels/{index}_manual.png", truth)
    return cases


def test_compare_gives_the_apis_scores_and_paired_t_tests(compare, photos, vessel_net, table):
    model = tta.load_model(vessel_net)
    methods = "--method", "source", "--method", "tent,learning_rate=0.03", "--method", "ptbn"
    result = compare(model, *methods, "--set", "iterations=2", "--seeds", 2)
    assert result.code == 0, result.err
    adapters = tta.Adapter(model, "source"), tta.Adapter(model, "tent", learning_rate=0.03, iterations=2)
    source, tent = ([100 * dice(one.adapt(image).mask > 0, truth) for image, truth in photos] for one in adapters)
    rows = table()
    assert [row["method"] for row in rows] == list(methods[1::2])
    assert [float(row["dice"]) for row in rows[:2]] == pytest.approx([np.mean(source), np.mean(tent)])
    assert float(rows[1]["dice_p"]) == pytest.approx(stats.ttest_rel(tent, source).pvalue)
    assert rows[0]["dice_p"] == "" and float(rows[1]["seconds"]) > 0
    assert len(table("scores.csv")) == 3 * 3 * 2
    assert "None of these methods has a setting 'iterations'" in compare(model, *methods[:2], "--set=iterations=2").err


@pytest.mark.parametrize("score_size", [32, 40, 64])
def test_compare_scores_volumes_with_named_values_at_any_size(compare, save, organ_net, table, score_size):
    image, classes = organs((4, 48, 40))
    save("images/a.nii.gz", image.T, np.diag([1.0, 1, 8, 1]))
    save("labels/a_gt.nii.gz", 2 * classes.T, np.diag([1.0, 1, 8, 1]))
    model = tta.load_model(organ_net, size=40, label_values=(0, 2, 4))
    result = compare(model, "--method", "ptbn", "--score-size", score_size)
    assert [row["region"] for row in table()] == ["2", "4", "mean"], result.err
    assert all(float(row["dice"]) > 85 and float(row["hd95"]) < 2 for row in table())


@pytest.mark.parametrize("score_size", [96, 64])
def test_compare_applies_a_methods_clean_up_at_any_size(compare, save, vessel_net, table, score_size):
    image, truth = vessels(lines=1)
    image[10:14, 40:44] = 200
    save("images/a.png", image)
    save("labels/a.png", truth)
    methods = "--method", "ptbn", "--method", "ptbn,min_size=40"
    compare(
        tta.load_model(vessel_net, size="native", normalize="dtype"),
        *methods,
        "--set",
        "test_statistics=0",
        "--score-size",
        score_size,
    )
    assert [float(row["betti_error"]) for row in table()] == [1, 0]


def test_compare_goes_on_without_methods_that_fail_or_do_not_suit(compare, save, table, monkeypatch):
    def fail(*_):
        raise TTAError("It broke.")

    monkeypatch.setattr(TENT, "update", fail)
    for folder, array in zip(("images", "labels"), vessels((32, 32), lines=1), strict=True):
        save(f"{folder}/a.png", array)
    model = tta.load_model(tiny_unet(norm="InstanceNorm"))
    result = compare(model)
    assert result.code == 1
    assert "tent failed on a.png. It broke." in result.out and "medbn is left out. MedBN cannot run" in result.out
    left_out = {"tent", "ptbn", "domain-adaptor", "medbn", "vptta", "intent"}
    assert {row["method"] for row in table()} == METHODS.keys() - left_out
    assert "no batch norm" in compare(model, "--method", "medbn").err


def test_scoring_saved_masks_does_not_load_torch(save, tmp_path):
    for folder in ("masks", "labels"):
        save(f"{folder}/a.png", line())
    code = "import sys, napari_tta.cli.main as cli; cli.app(standalone_mode=False); print('torch' in sys.modules)"
    command = [sys.executable, "-c", code, "evaluate", tmp_path / "masks", tmp_path / "labels"]
    output = subprocess.check_output(command, text=True)
    assert "100.00" in output and output.endswith("False\n")
