"""Seeded random use of all three docks, mostly in mid-run."""

import os
import random
import threading
from html import escape

import numpy as np
import pytest
from napari.layers import Image

import napari_tta as tta
from napari_tta.engine.inspection import Score, scores_of
from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.gui.jobs.session import State
from napari_tta.gui.layers.overlays import is_overlay
from napari_tta.gui.layers.regions import Part
from napari_tta.io.labels import read_labels
from tests.batch.studies import save_photos
from tests.gui.user import GAPPED, SHORT
from tests.samples import organs, vessels

SEEDS = [int(seed) for seed in os.environ.get("NAPARI_TTA_ABUSE_SEEDS", "0").split(",")]
ACTIONS = 80
SIGNS_OF_A_BUG = ("Something went wrong", "Cannot show", "Cannot inspect", "Cannot compute")
IMAGES = [
    (GAPPED[:40, 20:60], {}),
    (np.zeros((32, 32), np.uint8), {}),
    (np.stack([vessels((32, 36), lines=1)[0]] * 3, axis=-1), {"rgb": True, "scale": (2, 2)}),
    (organs((2, 32, 32))[0], {"scale": (4, 1, 1), "translate": (0, 9, 3)}),
    (vessels((1, 2, 32, 32), lines=1)[0], {"axis_labels": tuple("CZYX")}),
]
SLID = {"threshold": (0.2, 0.5, 0.8), "seed": (0, 1, 2), "stage2_iterations": (0, 1, 2), "batch_size": (1, 4)}


def workers():
    return {thread for thread in threading.enumerate() if thread.name.startswith("napari-tta")}


def worker_of(user):
    found = []
    user.dock.session.errand(threading.current_thread, found.append)
    user.wait()
    return found[0]


class Abuser:
    """Each `do_` method is one thing that a user does; `WEIGHTS` makes some likelier."""

    WEIGHTS = (("do_run", 6), ("do_slide", 2), ("do_toggle", 2), ("do_check", 3), ("do_inspect", 4), ("do_paint", 1))

    def __init__(self, user, checkpoints, seed, folder):
        self.folder, self.photos = folder, save_photos(folder / "photos", 2)
        self.user, self.viewer, self.checkpoints, self.random = user, user.viewer, checkpoints, random.Random(seed)
        self.painted, self.checked, self.failures = {}, 0, []
        self.actions = [name for name in dir(self) if name.startswith("do_")]
        self.actions += [name for name, weight in self.WEIGHTS for _ in range(weight)]
        self._set_up_dock()
        user.inspect()
        self.batch = self.viewer.window.add_plugin_dock_widget("napari-tta", "Batch")[1]
        self.batch.inputs.setText(str(self.photos))
        self.batch.out.setText(str(folder / "masks"))
        self.user.answer(True)

    @property
    def dock(self):
        return self.user.dock

    @property
    def inspector(self):
        return self.user.inspect_dock.inspector

    def act(self):
        name = self.random.choice(self.actions)
        print(name)  # Shown with a failure.
        getattr(self, name)()
        self.user.qtbot.wait(self.random.choice((1, 1, 5, 30)))
        for layer, data in self.painted.items():
            assert layer in self.viewer.layers
            np.testing.assert_array_equal(layer.data, data)
        texts = [*self.failures, *(self.inspector.tabs.widget(page).note.text() for page in range(4))]
        assert not [text for text in texts if any(sign in text for sign in SIGNS_OF_A_BUG)]

    def _set_up_dock(self):
        self.dock.session.failed.connect(self.failures.append)
        self.dock.models.choose_checkpoint(self.checkpoints[0])
        self.user.set(**SHORT)

    def _any_layer(self):
        return self.random.choice(list(self.viewer.layers) or [None])

    def do_run(self):
        if self.dock.images.layer.value is None:
            self.do_add_image()
        self.random.choice([self.dock.run_button] * 4 + [self.dock.step_button]).native.click()

    def do_stop(self):
        self.random.choice([self.dock.stop_button] * 3 + [self.dock.reset_button]).native.click()

    def do_slide(self):
        name = self.random.choice([name for name in SLID if name in self.dock.methods.panel.controls])
        for value in self.random.choices(SLID[name], k=3):
            self.user.set(**{name: value})

    def do_scrub(self):
        slider = self.random.choice([self.dock, self.inspector]).timeline.slider
        slider.value = self.random.randint(0, int(slider.max))

    def do_toggle(self):
        toggles = self.dock.toggles.toggles | self.inspector.comparisons.toggles
        self.random.choice(list(toggles.values())).native.click()

    def do_switch(self):
        box = self.random.choice([self.dock.images.layer, self.inspector.comparisons.reference])
        if box.choices:
            box.value = self.random.choice(box.choices)
        self.dock.images.part.value = self.random.choice([Part.WHOLE] * 3 + [Part.SLICE, Part.VISIBLE])

    def do_switch_model_or_method(self):
        if self.random.random() < 0.4:
            self.dock.models.choose_checkpoint(self.random.choice(self.checkpoints))
        else:
            self.dock.methods.method.value = self.random.choice(["topotta", "topotta", "tegda", "ptbn", "source"])
            self.user.set(dropout_passes=2)

    def do_add_image(self):
        data, options = self.random.choice(IMAGES)
        if sum(isinstance(layer, Image) and not is_overlay(layer) for layer in self.viewer.layers) < 3:
            self.viewer.add_image(data.copy(), **options)

    def do_add_reference(self):
        if (source := self.dock.images.layer.value) and len(self.inspector.comparisons.reference.choices) < 4:
            labels = (source.data[..., 0] if source.rgb else source.data) > 100
            self.inspector.comparisons.reference.value = self.viewer.add_labels(labels, scale=source.scale)

    def do_delete(self):
        layers = self.viewer.layers
        layers.selection = [layer for layer in layers if self.random.random() < 0.3 and layer not in self.painted]
        layers.remove_selected()

    def do_change_layer(self):
        if layer := self._any_layer():
            layer.name, layer.visible = self.random.choice(["a", "<b>c", "mask: x"]), self.random.random() < 0.7
            if isinstance(layer, Image) and not is_overlay(layer) and self.random.random() < 0.5:
                layer.data = layer.data[..., 1:, :].copy() if not layer.rgb else layer.data[1:].copy()

    def do_paint(self):
        if (layer := self.dock.overlays.layers.get(Overlay.MASK)) and self.user.result:
            corner, values = (0,) * layer.ndim, self.user.result.step.card.mask_values
            layer.data[corner] = values[int(layer.data[corner] == values[0])]
            layer.refresh()
            self.dock.overlays.report_painting()
            marks = self.dock.marks.layer
            self.painted[marks] = marks.data.copy()

    def do_turn_view(self):
        self.viewer.dims.ndisplay = self.random.choice([2, 2, 3])

    def do_inspect(self):
        inspector = self.inspector
        inspector.tabs.setCurrentIndex(self.random.randrange(4))
        if inspector.sweep.setting.choices:
            inspector.sweep.setting.value = self.random.choice(["threshold", "seed"])
        buttons = inspector.comparisons.pin, inspector.comparisons.flip_button, inspector.sweep.start
        for button in self.random.sample(buttons, 2):
            button.native.click()
        if self.random.random() < 0.5:
            self.user.wait()
        inspector.curves.slices.worst.native.click()
        self.random.choice([inspector.places, inspector.breaks]).list.move_by(1)
        if inspector.sweep.values:
            inspector.sweep.plots.picked.emit(1)

    def do_batch(self):
        table = self.batch.review.table
        if not table.model().rowCount() or self.random.random() < 0.2:
            self.batch.run_button.native.click()
        else:
            table.selectRow(self.random.randrange(table.model().rowCount()))

    def do_change_card(self):
        self.user.state("size", self.random.choice([32, 48]))
        self.dock.live.value = self.random.random() < 0.7

    def do_reopen_a_dock(self):
        window = self.viewer.window
        if self.random.random() < 0.6:
            window.remove_dock_widget(self.user.inspect_dock)
            self.user.inspect_dock = window.add_plugin_dock_widget("napari-tta", "Inspect")[1]
        elif self.random.random() < 0.5:
            window.remove_dock_widget(self.dock)
            self.user.dock = window.add_plugin_dock_widget("napari-tta", "Adapt")[1]
            self._set_up_dock()

    def do_check(self):
        """At rest, every overlay, caption, score and export equals that of a fresh run on what the dock names."""
        self.user.qtbot.waitUntil(lambda: not self.batch.review.results.worker.is_busy)
        self.user.wait()
        dock, result, layers = self.dock, self.user.result, self.dock.overlays.layers
        assert not dock.session.is_running
        if result is None:
            assert not layers and not self.user.caption.startswith(("Done", "Paused"))
            return
        image, choices = dock.images.layer.value, result.request.choices
        assert image is choices.image.layer and image in self.viewer.layers
        if self.user.caption.startswith(("Done", "Paused")):
            np.testing.assert_array_equal(result.request.marks, dock.marks.array)
            assert (choices.model, choices.settings) == (dock.models.choice, dock.methods.settings)
            assert f"Step {dock.timeline.slider.value} " in dock.timeline.label.text()
        else:
            assert dock.session.state in (State.OUTDATED, State.FAILED)

        if result.obeying is not None:
            return
        model = tta.load_model(choices.model.source, **choices.model.card)
        adapter, box = tta.Adapter(model, choices.method, **choices.settings.model_dump()), result.run.image.box
        spacing = [step for step, axis in zip(image.scale, result.run.axes, strict=False) if axis != "C"]
        region = [slice(part.start, part.stop) for part in box.values()]
        steps = adapter.steps(image.data, result.run.axes, spacing=spacing, region=region, marks=result.request.marks)
        step = next(step for step in steps if f"Step {step.index} " in dock.timeline.label.text())
        assert step.label == dock.timeline.label.toolTip()
        names = {Overlay.MASK: "mask", Overlay.PROBABILITY: "foreground", Overlay.CHANGE: "change"}
        if result.quality is not None:
            assert not dock.status.verdict.text() or escape(step.verdict_reason) in dock.status.verdict.text()
            assert step.is_empty or f"{step.quality:.3f}" in dock.toggles.legends[Overlay.HEAT_MAP].text()
            names |= {Overlay.HEAT_MAP: "heat_map"} if Overlay.HEAT_MAP in dock.overlays.visible else {}
        for overlay, layer in layers.items():
            corner = [box[axis].start if axis in box else 0 for axis in result.run.axes[: image.ndim]]
            np.testing.assert_allclose(layer.data_to_world([0] * image.ndim), image.data_to_world(corner))
            if overlay in names:
                np.testing.assert_array_equal(result.anchor.on_one_channel(layer.data), getattr(step, names[overlay]))
        if Overlay.MASK in layers:
            on_show = result.anchor.on_one_channel(layers[Overlay.MASK].data)
            self.user.export("Mask", self.folder / "export.tif", replace=True)
            np.testing.assert_array_equal(read_labels(self.folder / "export.tif").data.squeeze(), on_show.squeeze())
            if (scores := self.inspector.curves.scores) and scores[step.index]:
                expected = scores_of(step, on_show, None)
                assert all(scores[step.index][name] == expected[name] for name in (Score.ADIC, Score.FOREGROUND))
        self.checked += 1


@pytest.mark.parametrize("seed", SEEDS)
def test_random_use_shows_only_what_is_true_and_loses_nothing(
    user, vessel_checkpoint, organ_checkpoint, seed, tmp_path
):
    user.watch()
    others = workers() - {worker_of(user)}
    abuser = Abuser(user, [vessel_checkpoint, organ_checkpoint], seed, tmp_path)
    for _ in range(ACTIONS):
        abuser.act()
    abuser.do_check()
    assert abuser.checked > 2
    for dock in (user.dock, abuser.batch):
        user.viewer.window.remove_dock_widget(dock)
    user.qtbot.waitUntil(lambda: workers() <= others, timeout=30_000)


def test_hidden_pseudo_breaks_follow_a_run_that_has_fewer(tiny):
    tiny.toggle(Overlay.BREAKS)
    tiny.run()
    many = len(tiny.layer(Overlay.BREAKS).data)
    tiny.toggle(Overlay.BREAKS)
    tiny.set(max_key_points=2)
    tiny.wait()
    assert tiny.message.startswith("Done")
    assert 0 < len(tiny.layer(Overlay.BREAKS).data) < many


def test_closing_the_viewer_in_mid_run_ends_the_work(qtbot, vessel_checkpoint):
    import napari

    before, viewer = workers(), napari.Viewer(show=False)
    viewer.add_image(GAPPED)
    dock = viewer.window.add_plugin_dock_widget("napari-tta", "Adapt")[1]
    viewer.window.add_plugin_dock_widget("napari-tta", "Inspect")
    dock.models.choose_checkpoint(vessel_checkpoint)
    dock.methods.panel.set(stage2_iterations=20)
    session = dock.session
    with qtbot.waitSignal(session.shown, timeout=60_000):
        dock.run()
    viewer.close()
    qtbot.waitUntil(lambda: workers() <= before, timeout=30_000)
    assert session.result is None


def test_a_run_ends_with_its_image(tiny):
    tiny.run()
    tiny.set(stage2_iterations=20)
    tiny.viewer.layers.remove("photo")
    tiny.set(threshold=0.2)
    tiny.wait()
    assert "the image was removed" in tiny.message
    assert tiny.dock.session.result is None
