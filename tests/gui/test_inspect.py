"""The Inspect dock, against the API."""

import threading

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt

from napari_tta.analysis.distance import hd95
from napari_tta.analysis.overlap import dice
from napari_tta.analysis.topology import betti_numbers
from napari_tta.engine.inspection import Kind, Score
from napari_tta.gui.inspect.pages import curves as curves_page
from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.gui.layers.regions import Part
from tests.engine.test_adapter import BREAKS, adapter
from tests.gui.user import GAPPED, TRUTH
from tests.samples import organs, vessels


@pytest.fixture
def inspector(tiny):
    inspector = tiny.inspect()
    tiny.run()
    return inspector


def test_curves_with_a_reference_and_a_click_on_one(tiny, inspector, fresh, monkeypatch):
    threads, scores_of = set(), curves_page.scores_of
    monkeypatch.setattr(curves_page, "scores_of", lambda *a: threads.add(threading.current_thread()) or scores_of(*a))
    plots, steps = inspector.curves.plots.plots, fresh().steps
    assert not plots[Score.DICE].isVisible()
    truth = inspector.comparisons.reference.value = tiny.viewer.add_labels(TRUTH * np.uint8(255))
    inspector.comparisons.toggles[Overlay.ERRORS].value = True
    tiny.wait()
    for score, expected in {
        Score.ADIC: lambda step: step.quality,
        Score.LOSS: lambda step: np.nan if step.loss is None else step.loss,
        Score.COMPONENTS: lambda step: betti_numbers(step.mask)[0],
        Score.FOREGROUND: lambda step: 100 * step.mask.mean(),
        Score.DICE: lambda step: dice(step.mask > 0, TRUTH),
        Score.HD95: lambda step: hd95(step.mask, TRUTH, (1, 1)),
    }.items():
        np.testing.assert_allclose(plots[score].values, [expected(step) for step in steps])
    assert threads and threading.main_thread() not in threads

    tiny.click_point(plots[Score.DICE], 1)
    assert tiny.dock.timeline.slider.value == 1
    found = steps[1].mask > 0
    np.testing.assert_array_equal(tiny.layer(Overlay.ERRORS).data, (found & ~TRUTH) + 2 * (TRUTH & ~found))
    truth.paint((2, 2), 255)
    tiny.wait()
    assert tiny.layer(Overlay.ERRORS).data[2, 2] == 2

    truth.data = truth.data[1:]
    tiny.wait()
    assert "does not have the image's shape" in inspector.comparisons.note.text()
    assert not tiny.layer(Overlay.ERRORS).data.any()
    assert not plots[Score.DICE].isVisible()


def test_a_key_visits_the_gap_in_a_part_of_a_transformed_layer(tiny, inspector):
    source = tiny.viewer.layers["photo"]
    source.scale, source.translate = (2, 2), (100, -30)
    tiny.viewer.add_shapes([[source.data_to_world((3.5, 9.5)), source.data_to_world((59.5, 75.5))]])
    inspector.comparisons.reference.value = tiny.viewer.add_labels(TRUTH)
    tiny.dock.images.part.value = Part.BOX
    tiny.run()
    assert inspector.curves.scores[-1][Score.DICE] == dice(tiny.mask.data > 0, TRUTH[4:60, 10:76])
    tiny.open_page(inspector.places)
    weights = [place.weight for place in inspector.places.listed]
    assert weights == sorted(weights, reverse=True)
    inspector.places.kind.value = Kind.OPEN
    tiny.press(inspector.places.list, Qt.Key.Key_N)
    row, column = source.world_to_data(tiny.viewer.scene.camera.center[1:])
    assert abs(column - 40) < 3
    assert abs(row - np.flatnonzero(TRUTH[:32, 40]).mean()) < 4
    ring = inspector.navigator.ring
    np.testing.assert_allclose(ring.data_to_world(ring.data[0]), source.data_to_world((row, column)))
    tiny.scrub(0)
    assert not len(ring.data)


def test_the_worst_slice_and_the_pseudo_label(user, organ_checkpoint):
    volume = organs()[0]
    volume[4] = vessels(volume.shape[1:])[0]
    user.viewer.add_image(volume, scale=(5, 1, 1))
    user.browse(organ_checkpoint)
    user.dock.methods.method.value = "tegda"
    inspector = user.inspect()
    inspector.comparisons.toggles[Overlay.PSEUDO_LABEL].value = True
    user.run()
    step, slices = user.dock.session.result.step, inspector.curves.slices
    np.testing.assert_array_equal(slices.plot.values, step.slice_quality)
    user.click(slices.worst)
    assert user.viewer.dims.current_step[0] == np.nanargmin(step.slice_quality)
    user.click_point(slices.plot, 1)
    assert user.viewer.dims.current_step[0] == 1
    taught = user.layer(Overlay.PSEUDO_LABEL).data
    assert set(np.unique(taught)) == {0, 2, 4}
    assert (taught == step.mask).mean() > 0.8


def test_a_place_in_3d(tiny, inspector):
    source = tiny.viewer.add_image(np.stack([0 * GAPPED, GAPPED, 0 * GAPPED]), scale=(5, 1, 1))
    tiny.viewer.dims.ndisplay = 3
    tiny.open_page(inspector.places)
    tiny.run()
    tiny.click(inspector.places.next)
    position = inspector.places.listed[0].position
    assert position[0] == 1
    np.testing.assert_allclose(tiny.viewer.scene.camera.center, source.data_to_world(position), atol=1e-3)


def test_the_close_up_shows_the_chosen_pseudo_break(tiny, inspector):
    tiny.open_page(inspector.breaks)
    step = tiny.dock.session.result.step
    tiny.press(inspector.breaks.list, Qt.Key.Key_N, Qt.KeyboardModifier.ShiftModifier)
    last = step.pseudo_breaks[-1]
    assert f"{len(step.pseudo_breaks)} of" in inspector.breaks.note.text()
    np.testing.assert_allclose(tiny.viewer.scene.camera.center[1:], last.centre)
    original, donor, hard = step.close_up(len(step.pseudo_breaks) - 1)
    window, source = (tuple(map(slice, *np.ceil(box).astype(int))) for box in (last.window, last.donor))
    np.testing.assert_array_equal(original.picture, step.source.hard_image[window])
    np.testing.assert_array_equal(donor.picture, step.source.hard_image[source])
    np.testing.assert_array_equal(hard.picture, step.hard_image[window])
    assert original.prediction.sum() > donor.prediction.sum()
    tiny.scrub(0)
    assert "no practice gaps" in inspector.breaks.note.text()
    assert inspector.breaks.pictures[0].pixmap().isNull()


def test_every_page_on_a_time_series_of_stacks(tiny, inspector):
    series, truth = np.zeros((2, 3, *GAPPED.shape), np.uint8), np.zeros((2, 3, *GAPPED.shape), np.uint8)
    series[1, 2], truth[1, 2] = GAPPED, TRUTH
    tiny.viewer.add_image(series, axis_labels=tuple("TZYX"), scale=(10, 5, 1, 1))
    inspector.comparisons.reference.value = tiny.viewer.add_labels(truth, scale=(10, 5, 1, 1))
    tiny.run()
    assert 0.5 < inspector.curves.scores[-1][Score.DICE] <= 1
    for page, visit in (
        (inspector.curves, lambda: tiny.click(inspector.curves.slices.worst)),
        (inspector.places, lambda: tiny.click(inspector.places.next)),
        (inspector.breaks, lambda: tiny.press(inspector.breaks.list, Qt.Key.Key_N)),
    ):
        tiny.open_page(page)
        tiny.viewer.dims.current_step = (0, 0, 0, 0)
        visit()
        assert tiny.viewer.dims.current_step[:2] == (1, 2)


def test_the_close_up_of_a_volume_is_one_plane_of_its_window(vessel_net_3d):
    volume = vessels((8, 32, 48), lines=1)[0]
    step = adapter(vessel_net_3d, **BREAKS).adapt(volume.transpose(2, 0, 1), "XZY").steps[-1]
    window = tuple(map(slice, *np.ceil(step.pseudo_breaks[0].window).astype(int)))
    original, _, hard = step.close_up(0)
    (plane,) = np.flatnonzero((step.source.hard_image[window] == original.picture).all(axis=(1, 2)))
    np.testing.assert_array_equal(hard.picture, step.hard_image[window][plane])


def test_pin_flip_and_difference(tiny, inspector):
    panel, pinned = inspector.comparisons, tiny.mask.data > 0
    tiny.click(panel.pin)
    panel.toggles[Overlay.DIFFERENCE].value = True
    tiny.set(threshold=0.05)
    tiny.wait()
    assert tiny.layer(Overlay.DIFFERENCE).data.any()
    np.testing.assert_array_equal(tiny.layer(Overlay.DIFFERENCE).data, (tiny.mask.data > 0) & ~pinned)
    for shows_pinned in (True, False, True):
        tiny.press(inspector, Qt.Key.Key_T)
        assert (tiny.layer(Overlay.PINNED).visible, tiny.mask.visible) == (shows_pinned, not shows_pinned)
    np.testing.assert_array_equal(tiny.layer(Overlay.PINNED).data, pinned)

    tiny.viewer.add_image(GAPPED[::-1])
    tiny.run()
    assert "another image" in panel.note.text()
    assert tiny.mask.visible
    assert not tiny.layer(Overlay.DIFFERENCE).data.any()


def test_a_sweep_leaves_the_run_and_the_stream_alone_and_a_click_adopts(tiny, inspector, fresh):
    tiny.dock.methods.continual.value = True
    tiny.run()
    session, sweep = tiny.dock.session, inspector.sweep
    run, carried, mask = session.current.run, session.current.adapter.carried(), tiny.mask.data.copy()
    tiny.open_page(sweep)
    sweep.setting.value = "learning_rate"
    tiny.click(sweep.start)
    assert session.current.run is run
    assert session.current.adapter.carried().state is carried.state
    np.testing.assert_array_equal(tiny.mask.data, mask)
    expected = fresh(learning_rate=sweep.values[1])
    assert sweep.scores[1][Score.ADIC] == expected.quality

    tiny.click_point(sweep.plots.plots[Score.ADIC], 1)
    assert tiny.dock.methods.settings.learning_rate == sweep.values[1]
    np.testing.assert_array_equal(session.current.run.probability, expected.probability)
    tiny.set(break_weight=2)
    tiny.wait()
    assert not sweep.scores


def test_it_lets_go_of_a_closed_adapt_dock_and_follows_the_next(tiny, inspector):
    inspector.comparisons.toggles[Overlay.PSEUDO_LABEL].value = True
    tiny.wait()
    tiny.viewer.window.remove_dock_widget(tiny.dock)
    assert tiny.inspect_dock.inspector is None
    assert not any("pseudo-label" in layer.name for layer in tiny.viewer.layers)
    tiny.click(tiny.inspect_dock.open_adapt)
    tiny.dock = tiny.viewer.window.add_plugin_dock_widget("napari-tta", "Adapt")[1]
    assert tiny.inspect_dock.inspector.session is tiny.dock.session


def test_both_docks_fit_a_small_screen(tiny, inspector):
    tiny.viewer.add_image(np.stack([GAPPED] * 2), scale=(9, 1, 1))
    inspector.comparisons.reference.value = tiny.viewer.add_labels(np.stack([TRUTH] * 2))
    tiny.viewer.window.resize(1366, 768)
    tiny.run()
    window = inspector.window()
    assert window.minimumSizeHint().height() <= 700
    corner = inspector.mapTo(window, QPoint(inspector.width(), inspector.height()))
    assert corner.x() <= 1366 and corner.y() <= 768
