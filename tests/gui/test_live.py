"""Live mode: what it computes, what it drops, and what it leaves behind."""

import gc
import threading
import weakref

import numpy as np
import pytest

from napari_tta.methods.topotta.method import TopoTTA
from napari_tta.methods.topotta.settings import BREAKS
from napari_tta.models.runtime.network import Network
from tests.samples import vessels


@pytest.fixture
def updates(tiny, monkeypatch):
    """After a first run: the stage and the settings of each update that is completed."""
    tiny.run()
    done, update = [], TopoTTA.update

    def noted(method, state, batch, stage, draws):
        result = update(method, state, batch, stage, draws)
        done.append((stage, method.settings))
        return result

    monkeypatch.setattr(TopoTTA, "update", noted)
    return done


def test_the_newest_value_wins_and_work_on_older_ones_is_dropped(tiny, updates, fresh, monkeypatch):
    reached, go_on, update = threading.Event(), threading.Event(), TopoTTA.update

    def held(*arguments):
        reached.set()
        go_on.wait(60)
        return update(*arguments)

    monkeypatch.setattr(TopoTTA, "update", held)
    tiny.set(break_weight=2)
    tiny.qtbot.waitUntil(reached.is_set, timeout=60_000)
    shown = []
    tiny.dock.session.shown.connect(lambda frame: frame and shown.append(frame.step.settings.break_weight))
    for weight in (3, 4, 5):
        tiny.set(break_weight=weight)
    go_on.set()
    tiny.wait()
    assert [settings.break_weight for _, settings in updates] == [5]
    assert set(shown) == {5}
    np.testing.assert_array_equal(tiny.dock.session.current.run.probability, fresh().probability)


def test_a_threshold_runs_no_network(tiny, fresh, monkeypatch):
    tiny.run()
    before, passes, logits = tiny.mask.data.copy(), [], Network.logits
    monkeypatch.setattr(Network, "logits", lambda *given, **more: passes.append(1) or logits(*given, **more))
    tiny.set(threshold=0.05)
    tiny.wait()
    assert not passes
    assert (tiny.mask.data != before).any()
    np.testing.assert_array_equal(tiny.mask.data, fresh().mask)
    assert passes


@pytest.mark.parametrize("change", [{"learning_rate": 0.001}, {"stage2_iterations": 2}])
def test_a_stage_2_setting_costs_one_iteration_and_equals_a_fresh_run(tiny, updates, fresh, change):
    tiny.set(**change)
    tiny.wait()
    assert [stage for stage, _ in updates] == [BREAKS]
    expected = fresh()
    np.testing.assert_array_equal(tiny.dock.session.current.run.probability, expected.probability)
    np.testing.assert_array_equal(tiny.mask.data, expected.mask)


def test_without_live_nothing_runs_unasked(tiny, updates):
    tiny.dock.live.value = False
    tiny.set(break_weight=2)
    tiny.wait()
    assert not updates


def test_six_runs_a_cancel_and_a_closed_dock_leave_nothing_alive(tiny):
    session, inspector, watched = tiny.dock.session, tiny.inspect(), []
    session.opened.connect(
        lambda: watched.extend(
            map(weakref.ref, (session.current.run, session.current.run.image, session.current.adapter.network))
        )
    )

    def alive():
        gc.collect()
        return sorted(type(one).__name__ for one in {ref() for ref in watched} - {None})

    for number in range(6):
        if number % 3 == 2:
            tiny.viewer.add_image(vessels((32, 32), number, lines=1)[0])
        tiny.set(seed=number)
        tiny.run()
        tiny.open_page(inspector.tabs.widget(number % 4))
    assert alive() == ["Network", "PreparedImage", "Run"]

    tiny.click(inspector.comparisons.pin)
    tiny.set(stage2_iterations=20)
    tiny.qtbot.waitUntil(lambda: len(session.current.run.plan) == 21, timeout=60_000)
    tiny.click(tiny.dock.stop_button, wait=False)
    tiny.run(wait=False)
    tiny.viewer.window.remove_dock_widget(tiny.dock)
    tiny.qtbot.waitUntil(lambda: not alive(), timeout=30_000)
    assert len(watched) >= 21
