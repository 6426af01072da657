"""Whatever a person changed in a results folder is kept, and the output says where."""

import csv
import json

import pytest
from PIL import Image

from tests.batch.studies import run, save_photos, summary
from tests.command import napari_tta


@pytest.fixture
def out(checkpoint, photos, tmp_path):
    run(checkpoint, photos, tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def adapt(checkpoint, photos, out):
    options = "--model", checkpoint, "--trust", "--method", "source", "--out", out
    return lambda *more: napari_tta("adapt", photos, *options, *more)


def rewrite(out, rows, delimiter=",", encoding="utf-8"):
    with (out / "summary.csv").open("w", encoding=encoding, newline="") as file:
        table = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        table.writeheader()
        table.writerows(rows)
    return (out / "summary.csv").read_bytes()


def test_overwriting_keeps_painted_and_foreign_masks(adapt, out, photos):
    def paint(value):
        Image.new("L", (64, 64), value).save(out / "01_mask.png")
        return (out / "01_mask.png").read_bytes()

    first = paint(1)
    assert "kept with your edits" in adapt("--overwrite").out
    assert (out / "01_mask.png").read_bytes() == first
    save_photos(photos, 1, first=4)
    (out / "04_mask.png").write_bytes(b"mine")
    assert f"kept as {out / '01_mask_kept.png'}" in adapt("--overwrite", "--set", "threshold=0.6").err
    second = paint(2)
    adapt("--overwrite")
    kept = {path.name: path.read_bytes() for path in out.glob("*kept*")}
    assert kept == {"01_mask_kept.png": first, "01_mask_kept_2.png": second, "04_mask_kept.png": b"mine"}
    assert summary(out)[1]["kept_as"] == "01_mask_kept_2.png"


@pytest.mark.parametrize("saved_as", [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")])
def test_added_columns_stay_with_their_rows(saved_as, adapt, out, photos):
    notes = {f"0{n}_mask.png": text for n, text in enumerate(["-/-", "µ, 2\nlines", "", "=C5*2"])}
    rewrite(out, [{"génotype": notes[row["mask"]]} | row for row in reversed(summary(out))], *saved_as)
    save_photos(photos, 1, first=4)
    (out / "00_mask.png").unlink()
    for options in ([], ["--overwrite", "--set", "threshold=0.6"]):
        assert adapt(*options).code == 0
        assert {row["mask"]: row["génotype"] for row in summary(out)} == notes | {"04_mask.png": ""}
    assert not list(out.glob("*kept*"))


def test_a_column_added_during_a_study_stays(checkpoint, photos, tmp_path):
    def annotate(row):
        if row.mask == "02_mask.png":
            rewrite(tmp_path / "out", [one | {"seen": "yes"} for one in summary(tmp_path / "out")])

    run(checkpoint, photos, tmp_path / "out", on_row=annotate)
    assert summary(tmp_path / "out")[0]["seen"] == "yes"


@pytest.mark.parametrize("edit", [lambda rows: rows[0].update(status="bad"), lambda rows: rows.append({"adic": "0.5"})])
def test_any_other_edit_of_the_summary_is_kept_beside_it(edit, adapt, out):
    edit(rows := summary(out))
    edited = rewrite(out, rows)
    assert f"kept as {out / 'summary_kept.csv'}" in adapt().err
    assert "kept as" not in adapt().err
    assert (out / "summary_kept.csv").read_bytes() == edited


@pytest.mark.parametrize("change", [{"axes": "YX"}, {"my note": "for the paper"}])
def test_edited_settings_are_kept_beside_the_studys(change, adapt, out):
    original = (out / "settings.json").read_text()
    (out / "settings.json").write_text(edited := json.dumps(json.loads(original) | change))
    assert f"kept as {out / 'settings_kept.json'}" in adapt().err
    assert [(out / name).read_text() for name in ("settings.json", "settings_kept.json")] == [original, edited]
