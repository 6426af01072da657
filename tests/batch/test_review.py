"""Reviewed masks stay, marks are heeded, and both teach."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from napari_tta.batch.executors.local import LocalExecutor
from napari_tta.batch.review import read_rows, save_review, teach_from_reviewed
from napari_tta.batch.study import Study
from napari_tta.engine import teaching
from napari_tta.errors import TTAError
from napari_tta.io.files import read_image, write_mask
from napari_tta.io.scan import Scan
from tests.batch.studies import masks, run, spec, summary
from tests.batch.test_edits import rewrite

PLAIN = {"size": "native", "normalize": "dtype"}
NAME = "01_mask.png"


@pytest.fixture
def out(checkpoint, photos, tmp_path):
    (photos / "00_broken.png").write_bytes(b"no picture")
    run(checkpoint, photos, tmp_path / "out", card=PLAIN)
    return tmp_path / "out"


def correct(out, *, reviewed):
    """The user wants no vessel at all in the image's top third."""
    mask, marks = read_image(out / NAME).data.copy(), np.zeros((64, 64), np.uint8)
    mask[:21], marks[:21] = 0, 1
    save_review(out, NAME, Scan(mask, "YX"), Scan(marks, "YX"), reviewed)
    return mask


def test_a_review_is_in_the_summary_and_outlives_every_rerun(checkpoint, photos, out):
    rewrite(out, [row | {"genotype": row["input"]} for row in summary(out)])
    order, mask = [row["input"] for row in summary(out)], correct(out, reviewed=True)
    assert [(row.input, row.reviewed) for row in read_rows(out)] == [(name, "01." in name) for name in order]
    assert [row["genotype"] for row in summary(out)] == order
    assert [row.components for row in read_rows(out) if row.reviewed] == [ndimage.label(mask, np.ones((3, 3)))[1]]
    stamp, before = (out / NAME).stat().st_mtime_ns, masks(out)
    for choices in ({}, {"overwrite": True, "threshold": 0.9}, {"threshold": 0.9}):
        run(checkpoint, photos, out, card=PLAIN, **choices)
        assert [row["mask"] for row in summary(out) if row["reviewed"] == "yes"] == [NAME]
        (photos / "01.png").write_bytes((photos / "02.png").read_bytes())
    assert (out / NAME).stat().st_mtime_ns == stamp
    assert np.array_equal(read_image(out / NAME).data, mask)
    assert masks(out)["02_mask.png"] != before["02_mask.png"]
    assert not list(out.glob("*kept*"))


def test_a_review_can_be_typed_into_the_summary_and_withdrawn(checkpoint, photos, out):
    before = masks(out)[NAME]
    for word, stays in (("TRUE", True), ("", True), ("no", False)):
        rewrite(out, [row | {"reviewed": word * (row["mask"] == NAME)} for row in summary(out)])
        run(checkpoint, photos, out, card=PLAIN, overwrite=True, threshold=0.9)
        assert (masks(out)[NAME] == before) == stays


def test_marks_beside_a_mask_are_obeyed_when_it_is_made_again(checkpoint, photos, out):
    correct(out, reviewed=False)
    marks = np.zeros((64, 64), np.uint8)
    marks[0] = 2
    write_mask(out / "02_mask_marks.png", Scan(marks, "YX"))
    assert [row.mask for row in run(checkpoint, photos, out, card=PLAIN) if row.mask and not row.reused] == [
        "02_mask.png"
    ]
    assert read_image(out / "02_mask.png").data[0].all()
    write_mask(out / "03_mask_marks.png", Scan(marks[:9], "YX"))
    rows = run(checkpoint, photos, out, card=PLAIN, overwrite=True, threshold=0.4)
    assert not read_image(out / NAME).data[:21].any()
    assert any("03_mask_marks.png does not fit" in row.status for row in rows)


def test_the_rest_is_made_again_by_a_model_that_the_reviewed_taught(checkpoint, photos, out, monkeypatch):
    monkeypatch.setattr(
        teaching, "TEACHING", replace(teaching.TEACHING, learning_rate=0.01, updates=15, pixels={2: 64**2})
    )
    old = spec(checkpoint, card=PLAIN)
    with pytest.raises(TTAError, match="No mask is marked as reviewed"):
        teach_from_reviewed(old, [photos], out)
    correct(out, reviewed=True)
    save_review(out, "00_mask.png", read_image(out / "00_mask.png"), None, True)
    before, area = masks(out), read_image(out / "02_mask.png").data.sum()
    new = teach_from_reviewed(old, [photos], out)
    Study(new, [photos], out).run(LocalExecutor(), overwrite=True)
    assert new.model == str(out / "taught.safetensors")
    assert {name for name, content in masks(out).items() if content == before[name]} == {"00_mask.png", NAME}
    assert read_image(out / "02_mask.png").data.sum() < area


def test_a_review_loads_no_torch_and_refuses_another_shape(out):
    code = "import sys, napari_tta.batch.review; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
    with pytest.raises(TTAError, match="shape"):
        save_review(out, NAME, Scan(np.zeros((9, 9), np.uint8), "YX"), None, True)
    assert not any(row.reviewed for row in read_rows(out))
