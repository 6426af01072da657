"""Marks as arrays and as files."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_tta.analysis.tracing.study import find_masks
from napari_tta.batch.results.recognition import outputs_among
from napari_tta.errors import TTAError
from napari_tta.io.files import write_mask
from napari_tta.io.marks import checked_marks, marks_between, marks_for, marks_path, obeyed
from napari_tta.io.pairing import files_to_pair
from napari_tta.io.scan import Scan

VALUES = (0, 500, 7)


def test_the_marks_that_painting_implies_give_the_painted_mask_and_touch_nothing_else():
    before, after = np.random.default_rng(0).choice(VALUES, (2, 3, 9, 8))
    marks = marks_between(before, after, VALUES)
    assert np.array_equal(marks != 0, before != after)
    assert set(marks[(after == 7) & (before != 7)]) == {3}
    assert np.array_equal(obeyed(before, marks, VALUES), after)
    assert not np.array_equal(before, after)


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        (np.ones((4, 5)), r"shape \(4, 5\), but the image's mask has \(5, 4\)"),
        (np.zeros((5, 4), int), "all empty"),
        (np.full((5, 4), 3), "hold 3, which is no class"),
        (np.full((5, 4), -1), "hold -1"),
        (np.full((5, 4), 1.5), "hold 1.5"),
        (np.full((5, 4), np.nan), "hold nan"),
        (np.ones((5, 4), bool), "whole numbers"),
    ],
)
def test_wrong_marks_are_named(marks, message):
    with pytest.raises(TTAError, match=message):
        checked_marks(marks, (5, 4), classes=2)


def test_a_painted_value_of_no_class_is_named():
    with pytest.raises(TTAError, match="holds 9"):
        marks_between(np.zeros(3), np.array([0, 9, 7]), VALUES)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".nii.gz", ".nrrd"])
def test_marks_come_back_from_beside_their_mask(tmp_path, suffix):
    marks = Scan(np.random.default_rng(0).integers(0, 4, (6, 9)), "YX")
    path = marks_path(tmp_path / f"a.b_mask{suffix}")
    write_mask(path, marks)
    assert path.name == f"a.b_mask_marks{suffix}"
    assert np.array_equal(marks_for(Scan(np.zeros((6, 9, 3)), "YXC"), path, classes=3), marks.data)


def test_marks_pass_for_neither_an_input_nor_a_mask(tmp_path):
    names = ["cell_mask.png", "cell_mask_marks.png", "stretch.png", "stretch_marks.png"]
    for name in names:
        Image.new("L", (4, 4)).save(tmp_path / name)
    write_mask(marks_path(tmp_path / "mine.png"), Scan(np.ones((4, 4), int), "YX"))
    others = [tmp_path / name for name in names if name != "cell_mask_marks.png"]
    assert [mask.path for mask in find_masks([tmp_path])] == files_to_pair(tmp_path) == others
    assert [mask.path for mask in find_masks(sorted(tmp_path.iterdir()))] == others
    assert {path.name for path in outputs_among(list(Path.iterdir(tmp_path)))} == {names[1], "mine_marks.png"}
