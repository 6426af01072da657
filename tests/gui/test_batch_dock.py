import subprocess
import sys
from pathlib import Path
from threading import Event

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog

from napari_tta.engine.adapter import Adapter
from napari_tta.gui.batch.dock import BatchDock
from tests.batch.studies import masks, save_model, save_photos
from tests.command import napari_tta


@pytest.fixture
def batch(user, vessel_net, tmp_path):
    user.answer(True)
    user.browse(save_model(vessel_net, tmp_path))
    user.dock.methods.method.value = "tegda"
    dock = BatchDock(user.viewer)
    user.viewer.window.add_dock_widget(dock, name="Batch")
    photos = save_photos(tmp_path / "photos", 3)
    user.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(photos))
    user.click(dock.browse_inputs)
    yield dock
    dock.stop()
    wait(user, dock)


def wait(user, dock):
    for _ in range(2):  # A question comes between two jobs.
        user.qtbot.waitUntil(lambda: not (dock.worker.is_busy or dock.review.results.worker.is_busy), timeout=120_000)
        user.qtbot.wait(10)


def run(user, dock):
    user.click(dock.run_button)
    wait(user, dock)


def column(dock, index):
    model = dock.review.table.model()
    return [model.index(row, index).data() for row in range(model.rowCount())]


def click_row(user, dock, row):
    place = dock.review.table.visualRect(dock.review.table.model().index(row, 0)).center()
    user.qtbot.mouseClick(dock.review.table.viewport(), Qt.MouseButton.LeftButton, pos=place)
    wait(user, dock)


def test_a_study_sorts_worst_first_and_a_click_opens_a_result(user, batch, tmp_path):
    photos, out = tmp_path / "photos", tmp_path / "photos/masks"
    (photos / "<b>.png").write_text("x")
    Image.new("L", (64, 64)).save(photos / "blank.png")
    user.set(threshold=0.4)

    run(user, batch)

    assert all(part in batch.uses.text() for part in ("tiny.pt", "TEGDA", "threshold 0.4"))
    assert column(batch, 0)[:2] == ["<b>.png", "blank.png"]
    assert column(batch, 1) == sorted(column(batch, 1), key=["error", "failed", "check", "good"].index)
    options = "--model", tmp_path / "tiny.pt", "--trust", "--settings", out / "settings.json"
    napari_tta("adapt", photos, *options, "--out", tmp_path / "cli")
    assert masks(out) == masks(tmp_path / "cli")

    click_row(user, batch, 0)
    assert "Cannot read <b>.png" in batch.review.detail.text()
    for row in (2, 3):
        click_row(user, batch, row)
        image, mask = user.viewer.layers
        np.testing.assert_array_equal(image.data, Image.open(photos / column(batch, 0)[row]))
        np.testing.assert_array_equal(mask.data, Image.open(out / f"{image.name}_mask.png"))
    mask.paint((5, 5), 1)
    user.answer(False)
    click_row(user, batch, 4)
    assert (mask in user.viewer.layers, len(user.viewer.layers)) == (True, 4)
    window = user.viewer.window._qt_window
    assert user.dock.parent() in window.tabifiedDockWidgets(batch.parent())
    assert window.minimumSizeHint().height() <= 768


def test_a_study_is_reviewed_by_keys_and_the_rest_is_made_again_and_measured(user, batch, tmp_path):
    out, review = tmp_path / "photos/masks", batch.review
    user.dock.methods.method.value = "source"
    run(user, batch)
    user.press(review.table, Qt.Key.Key_W)
    wait(user, batch)
    first, mask = review.results.shown.mask, user.viewer.layers[-1]
    mask.paint((5, 30), 1)
    user.press(review.table, Qt.Key.Key_R)
    wait(user, batch)
    assert review.results.shown.mask != first and len(user.viewer.layers) == 2
    assert np.asarray(Image.open(out / first.replace(".png", "_marks.png")))[5, 30] == 2

    before, batch.measure.value = masks(out), True
    user.click(batch.teach_button)
    user.qtbot.waitUntil(lambda: "measurements" in batch.status.text(), timeout=120_000)
    assert column(batch, 3).count("✓") == 1 and user.dock.models.source.value.startswith(str(out / "taught"))
    assert masks(out)[first] == before[first] and masks(out) != before
    table = pd.read_csv(out / "images.csv").set_index("mask")
    assert table.loc[first, "area_px2"] == np.count_nonzero(mask.data) and table["verdict"].notna().all()


def test_reviewing_a_file_takes_another_images_result_off_show(user, batch, tmp_path):
    user.viewer.open(tmp_path / "photos/00.png")
    user.run()
    run(user, batch)
    click_row(user, batch, column(batch, 0).index("01.png"))
    user.export("Mask", tmp_path / "wrong.png")
    assert [layer.name for layer in user.viewer.layers] == ["00", "01", "01_mask"]
    assert not (tmp_path / "wrong.png").exists()


def test_stop_and_run_resume_and_other_settings_ask_first(user, batch, tmp_path, monkeypatch):
    out, reached, stopped, adapt = tmp_path / "photos/masks", Event(), Event(), Adapter.adapt

    def pause(adapter, scan, marks):
        if scan.path.name == "01.png":
            reached.set()
            stopped.wait(60)
        return adapt(adapter, scan)

    monkeypatch.setattr(Adapter, "adapt", pause)
    user.click(batch.run_button)
    user.qtbot.waitUntil(reached.is_set, timeout=60_000)
    user.click(batch.stop_button)
    stopped.set()
    wait(user, batch)
    assert (list(masks(out)), batch.status.text()[:7]) == (["00_mask.png"], "Stopped")
    run(user, batch)
    assert "2 adapted, 1 kept" in batch.status.text()

    before = masks(out)
    user.set(threshold=0.95)
    for yes in (False, True):
        user.answer(yes)
        run(user, batch)
        assert "other settings" in user.questions.pop()
        assert (masks(out) != before) == yes


def test_opening_the_dock_does_not_import_torch():
    code = (
        "import sys, napari; from napari_tta.gui.batch.dock import BatchDock; from napari.qt import get_qapp;"
        "viewer = napari.Viewer(show=False); dock = BatchDock(viewer); dock.show(); get_qapp().processEvents();"
        "print('torch' in sys.modules); viewer.close()"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True, cwd=Path(__file__).parent).strip() == "False"
    )
