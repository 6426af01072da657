"""The Measure dock, against the API and against drawn lines of known length."""

import numpy as np
import pandas as pd
import pytest
from napari.layers import Points, Vectors
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QFileDialog

import napari_tta as tta
from tests.gui.user import GAPPED

FORK = np.zeros((100, 120), np.uint8)
FORK[48:53, 10:111] = FORK[10:50, 58:63] = 1


def open_measure(user):
    dock = user.viewer.window.add_plugin_dock_widget("napari-tta", "Measure")[1]
    dock.parent().raise_()
    settle(user, dock)
    return dock


def settle(user, dock):
    for _ in range(2):
        user.wait()
        user.qtbot.waitUntil(lambda: not dock.is_busy, timeout=60_000)


def totals(dock):
    return {row[0]: row[1:3] for row in dock.report.totals.rows}


def test_any_labels_layer_is_measured_in_its_units_as_it_is_painted_and_within_shapes(user, tmp_path):
    layer = user.viewer.add_labels(FORK.copy(), scale=(0.5, 0.5), translate=(7, -3), units=("µm", "µm"))
    dock = open_measure(user)
    assert float(totals(dock)["Length (µm)"][0]) == pytest.approx(0.5 * 141, rel=0.05)
    assert (totals(dock)["Tips"][0], len(dock.layers.layers[Points].data)) == ("3", 4)

    layer.data_setitem(tuple(np.mgrid[53:90, 58:63].reshape(2, -1)), 1)
    settle(user, dock)
    assert totals(dock)["Tips"][0] == "4"
    layer.undo()
    settle(user, dock)
    assert totals(dock)["Tips"][0] == "3"

    user.monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "a"), "Branches (*.csv)"))
    user.click(dock.save)
    assert pd.read_csv(tmp_path / "a.csv")["length_um"].sum() == pytest.approx(0.5 * 141, rel=0.05)

    dock.within.value = True
    settle(user, dock)
    assert "Draw a rectangle" in dock.status.text() and not dock.layers.layers
    user.viewer.add_shapes([[layer.data_to_world((-1, 35)), layer.data_to_world((70, 115))]], units=layer.units)
    settle(user, dock)
    assert float(totals(dock)["Length (µm)"][0]) == pytest.approx(0.5 * 116, rel=0.05)


def test_the_table_and_the_canvas_lead_to_each_other_and_a_click_sets_the_root(user):
    user.watch()
    layer = user.viewer.add_labels(FORK, scale=(2, 2))
    dock, camera = open_measure(user), user.viewer.scene.camera
    upright = int(dock.report.tracing.branches["length"].argmin())
    dock.report.branches.select(upright)
    assert np.abs(np.subtract(layer.world_to_data(camera.center[1:]), (30, 60))).max() < 5
    assert (dock.layers.layers[Vectors].edge_color == 1).all(axis=1).any()

    canvas = user.viewer.window._qt_viewer.canvas.native
    for point, is_root in (((50, 90), False), ((50, 11), True)):
        camera.center = layer.data_to_world(point)
        dock.set_root.setChecked(is_root)
        user.qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=QPoint(canvas.width() // 2, canvas.height() // 2))
        settle(user, dock)
        assert is_root or dock.report.tracing.paths[dock.report.branches.selected[0]][:, 1].max() > 100
    assert totals(dock)["Strahler order"][0] == "2"
    assert dock.report.sholl.values.max() == 2


def test_it_follows_the_step_slider_and_gives_each_total_a_range(tiny, fresh):
    tiny.run()
    dock = open_measure(tiny)
    for step in fresh().steps[::-2]:
        tiny.scrub(step.index)
        settle(tiny, dock)
        assert dock.report.tracing.summary == tta.trace(step.mask, image=GAPPED).summary
    areas = [fresh(threshold=threshold).steps[0].mask.sum() for threshold in (0.6, 0.4)]
    assert totals(dock)["Area (px²)"][1] == "{} – {}".format(*areas)
    tiny.viewer.window.remove_dock_widget(dock)
    assert "centrelines" not in tiny.viewer.layers
