import itertools
import threading

import nibabel as nib
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from qtpy.QtCore import QPoint

import napari_tta as tta
from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.methods.catalogue import METHODS
from napari_tta.methods.topotta.method import TopoTTA
from tests.command import napari_tta
from tests.io.test_files import OBLIQUE, SAGITTAL, assert_same_place
from tests.samples import organs, vessels

BREAKS = {"window": 10, "key_point_confidence": 0.7, "key_point_share": 0.02, "learning_rate": 0.002}
BREAKS |= {"stage1_iterations": 1, "stage2_iterations": 2, "dropout_passes": 2, "views": 2}
HIDDEN_AT_FIRST = Overlay.PROBABILITY, Overlay.CHANGE, Overlay.HARD_IMAGE, Overlay.HEAT_MAP
IMAGE = vessels()[0] // 2


@pytest.fixture
def ready(user, vessel_checkpoint, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "photo.png")
    user.dock.models.choose_checkpoint(vessel_checkpoint)
    user.viewer.open(tmp_path / "photo.png")
    user.wait()
    user.set(**BREAKS)
    return user


@pytest.fixture
def api(vessel_checkpoint):
    return lambda **settings: tta.Adapter(tta.load_model(vessel_checkpoint), **BREAKS | settings)


def test_every_overlay_follows_the_slider_and_equals_the_api(ready, api):
    ready.watch()
    shown = []
    ready.dock.session.shown.connect(lambda frame: frame and shown.append(frame.step.index))
    ready.toggle(*HIDDEN_AT_FIRST, Overlay.BREAKS)
    ready.run()
    assert list(dict.fromkeys(shown)) == list(range(4))
    steps = api().adapt(IMAGE).steps
    assert steps[-1].pseudo_breaks
    for step in (steps[0], steps[1], steps[3]):
        ready.scrub(step.index)
        expected = step.mask, step.foreground, step.change, step.hard_image, step.heat_map
        for overlay, array in zip((Overlay.MASK, *HIDDEN_AT_FIRST), expected, strict=True):
            np.testing.assert_array_equal(ready.layer(overlay).data, array)
        assert len(ready.layer(Overlay.BREAKS).data) == 9 * len(step.pseudo_breaks)
        assert step.label == ready.dock.timeline.label.toolTip()
        assert step.is_empty or f"{step.quality:.3f}" in ready.dock.toggles.legends[Overlay.HEAT_MAP].text()

    layers = list(ready.viewer.layers)
    ready.set(regions=2)
    ready.run()
    assert list(ready.viewer.layers) == layers
    ready.toggle(Overlay.CHANGE)
    assert not ready.layer(Overlay.CHANGE).visible
    ready.layer(Overlay.CHANGE).visible = True
    assert ready.dock.toggles.toggles[Overlay.CHANGE].value


def test_play_shows_each_step_in_turn(ready):
    ready.set(stage1_iterations=1, stage2_iterations=1)
    ready.run()
    shown = []
    ready.dock.session.shown.connect(lambda frame: frame and shown.append(frame.step.index))
    ready.click(ready.dock.timeline.play)
    ready.qtbot.waitUntil(lambda: ready.dock.timeline.play.text == "Play", timeout=30_000)
    ready.wait()
    assert list(dict.fromkeys(shown)) == [0, 1, 2]


def test_step_does_one_iteration_also_past_the_last(ready, api):
    ready.click(ready.dock.step_button)
    assert ready.dock.timeline.slider.max == 1
    ready.run()
    ready.click(ready.dock.step_button)
    assert ready.dock.methods.panel.controls["stage2_iterations"].value == 3
    np.testing.assert_array_equal(
        ready.dock.session.current.run.probability, api(stage2_iterations=3).adapt(IMAGE).probability
    )


def test_tuning_never_piles_up_but_a_new_image_continues_if_asked(ready, api):
    ready.dock.methods.continual.value = True
    ready.run()
    ready.set(break_weight=3)
    ready.run()
    ready.viewer.add_image(vessels(seed=1)[0])
    ready.run()
    assert "1 earlier image" in ready.message
    stream = api(break_weight=3, continual=True)
    stream.adapt(IMAGE)
    np.testing.assert_array_equal(
        ready.dock.session.current.run.probability, stream.adapt(vessels(seed=1)[0]).probability
    )

    ready.click(ready.dock.reset_button)
    assert len(ready.viewer.layers) == 2
    ready.run()
    assert ready.message.startswith("Done.")


def test_an_image_that_was_edited_in_place_is_read_again(ready):
    ready.run()
    ready.viewer.layers[0].data[:] = 0
    ready.run()
    assert not ready.mask.data.any()


def test_stop_acts_between_two_passes_off_the_gui_thread_and_run_goes_on(ready, api, monkeypatch):
    reached, go_on, update, threads = threading.Event(), threading.Event(), TopoTTA.update, []

    def held_at_the_third(*arguments):
        threads.append(threading.current_thread())
        if len(threads) == 3:
            reached.set()
            go_on.wait(60)
        return update(*arguments)

    monkeypatch.setattr(TopoTTA, "update", held_at_the_third)
    ready.run(wait=False)
    ready.qtbot.waitUntil(reached.is_set, timeout=60_000)
    ready.click(ready.dock.stop_button, wait=False)
    go_on.set()
    ready.wait()
    assert "Paused after step 2" in ready.message
    assert threading.main_thread() not in threads
    ready.run()
    assert len(threads) == 4
    np.testing.assert_array_equal(ready.mask.data, api().adapt(IMAGE).mask)


def test_running_out_of_memory_is_a_sentence_and_run_works_again(ready, api, monkeypatch):
    update, calls = TopoTTA.update, itertools.count(1)

    def failing_from_the_second(*arguments):
        if next(calls) >= 2:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB\nmore lines")
        return update(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(TopoTTA, "update", failing_from_the_second)
        ready.run()
    assert "memory ran out" in ready.message
    assert "before the failure" in ready.mask.name
    ready.set(tile=512)
    ready.run()
    assert ready.mask.name == "mask: photo"
    np.testing.assert_array_equal(ready.mask.data, api().adapt(IMAGE).mask)


def test_a_bad_checkpoint_or_image_is_a_sentence_and_loses_nothing(ready, vessel_checkpoint, tmp_path):
    ready.run()
    mask = ready.mask.data.copy()
    (tmp_path / "<b>notes.pth").write_text("not weights")
    ready.browse(tmp_path / "<b>notes.pth")
    assert "<b>notes.pth" in ready.message
    ready.browse(vessel_checkpoint)
    ready.dock.images.axes.value = "ZYX"
    ready.run()
    assert "do not fit" in ready.message
    assert "before the failure" in ready.mask.name
    np.testing.assert_array_equal(ready.mask.data, mask)


def test_an_export_asks_before_replacing_and_spares_the_inputs(ready, vessel_checkpoint, tmp_path):
    ready.run()
    for what, path in (
        ("Mask", tmp_path / "photo.png"),
        ("Mask", tmp_path / "photo"),
        ("Checkpoint", vessel_checkpoint),
    ):
        ready.export(what, path, replace=True)
        assert "never replaced" in ready.message
    (tmp_path / "old.tif").write_text("old")
    ready.export("Mask", tmp_path / "old.tif")
    assert (tmp_path / "old.tif").read_text() == "old"
    ready.export("Mask", tmp_path / "old.tif", replace=True)
    assert ready.questions == ["Replace old.tif?"] * 2
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "old.tif"), ready.mask.data)


def test_the_exports_of_a_middle_step(ready, api, vessel_checkpoint, tmp_path):
    ready.state("size", 80)
    ready.run()
    ready.scrub(2)
    ready.set(threshold=0.3, hysteresis=0, min_size=0)
    ready.wait()
    for what, name in (("Settings", "s.json"), ("Probability", "p.tif"), ("Heat map", "h.nii"), ("Checkpoint", "c")):
        ready.export(what, tmp_path / name)
    assert "leaves out the routers" in ready.message
    assert "leaves out the routers" in tta.load_model(tmp_path / "c.safetensors").card.description
    options = "--model", vessel_checkpoint, "--settings", tmp_path / "s.json", "--out", tmp_path / "out"
    assert napari_tta("adapt", tmp_path / "photo.png", *options).code == 0
    np.testing.assert_array_equal(Image.open(tmp_path / "out/photo_mask.png"), ready.mask.data)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "p.tif") > 0.3, ready.mask.data)
    assert np.isfinite(nib.load(tmp_path / "h.nii").get_fdata().T[ready.mask.data > 0]).mean() > 0.9


@pytest.mark.parametrize(
    ("affine", "order"), [(SAGITTAL, (2, 1, 0)), (OBLIQUE, (2, 1, 0)), (np.diag([5, 1, 1, 1]), (0, 2, 1))]
)
def test_a_nifti_volume_from_reader_to_writer(user, organ_checkpoint, tmp_path, affine, order):
    source = tmp_path / "heart.nii.gz"
    nib.save(nib.Nifti1Image(organs()[0].transpose(order).astype(">i2"), affine), source)
    (layer,) = user.viewer.open(source, plugin="napari-tta")
    assert layer.data.shape == (6, 48, 40)
    user.browse(organ_checkpoint)
    user.dock.methods.method.value = "tegda"
    user.run()
    user.export("Mask", tmp_path / "dock.nii.gz")
    user.mask.save(str(tmp_path / "menu.nii.gz"), plugin="napari-tta")
    napari_tta("adapt", source, "--model", organ_checkpoint, "--method", "tegda", "--out", tmp_path)
    for name in ("dock.nii.gz", "menu.nii.gz"):
        assert_same_place(source, tmp_path / name)
        np.testing.assert_array_equal(
            nib.load(tmp_path / name).dataobj, nib.load(tmp_path / "heart_mask.nii.gz").dataobj
        )
    assert set(np.unique(user.mask.data)) == {0, 2, 4}


def test_every_overlay_aligns_with_a_transformed_layer_with_channels(user, vessel_checkpoint, tmp_path):
    place = {"scale": (1, 2, 0.3, 0.25), "translate": (0, 4, -7, 11), "units": ("pixel", "µm", "µm", "µm")}
    source = user.viewer.add_image(vessels((1, 2, 96, 96))[0], axis_labels=tuple("CZYX"), **place)
    user.browse(vessel_checkpoint)
    user.set(**BREAKS)
    user.toggle(*HIDDEN_AT_FIRST, Overlay.BREAKS)
    user.run()
    user.export("Mask", tmp_path / "mask.tif")
    (opened,) = user.viewer.open(tmp_path / "mask.tif", plugin="napari-tta")
    np.testing.assert_allclose(opened.data_to_world((1, 5, 9)), source.data_to_world((0, 1, 5, 9))[1:], atol=1e-5)
    assert opened.units == source.units[1:]

    affine = np.eye(5)
    affine[2:4, 2:] = [[0.8, -0.6, 3], [0.6, 0.8, 1]]
    source.affine, source.rotate = affine, 20
    for overlay in user.dock.toggles.toggles:
        np.testing.assert_allclose(user.layer(overlay).data_to_world((0, 1, 5, 9)), source.data_to_world((0, 1, 5, 9)))
        assert user.layer(overlay).units == source.units


def test_each_setting_has_a_control_with_help_and_presets_fill_them(user):
    for name, entry in METHODS.items():
        user.dock.methods.method.value = name
        user.dock.methods.preset.value = "paper"
        paper, controls = entry.settings.of("paper"), user.dock.methods.panel.controls
        assert {key: control.value for key, control in controls.items()} == paper.model_dump(exclude={"continual"})
        assert user.dock.methods.continual.value == paper.is_continual
        for key, control in controls.items():
            about = paper.descriptions()[key]
            assert about.help in control.toolTip()
            if about.high is not None and key != "seed":
                assert "Raising it" in about.help, key
                control.slider.value = control.slider.min
                control.slider.value = control.slider.max
                assert getattr(user.dock.methods.settings, key) == pytest.approx(about.high)
        assert user.dock.methods.preset.value == "custom"


def test_the_dock_fits_a_small_screen_and_names_the_device(user):
    user.viewer.window.resize(1366, 768)
    user.wait()
    window = user.dock.window()
    assert window.minimumSizeHint().height() <= 700
    for widget in (user.dock.run_button.native, user.dock.timeline, user.dock.exports):
        corner = widget.mapTo(window, QPoint(widget.width(), widget.height()))
        assert corner.x() <= 1366
        assert corner.y() <= 768
    assert ("No CUDA: " in user.dock.hardware.text()) != torch.cuda.is_available()


def test_closing_the_dock_in_mid_run_ends_its_thread(ready):
    before = {thread for thread in threading.enumerate() if thread.name.startswith("napari-tta")}
    ready.set(stage2_iterations=20)
    ready.run(wait=False)
    ready.viewer.window.remove_dock_widget(ready.dock)
    ready.qtbot.waitUntil(lambda: not all(thread.is_alive() for thread in before), timeout=30_000)
    assert ready.dock.session.result is None


def test_the_demo_opens_the_plugins_dock_and_adapts(make_napari_viewer, qtbot):
    from napari_tta.gui.demo import open_demo

    viewer = make_napari_viewer(show=True)
    dock = open_demo(viewer)
    qtbot.waitUntil(lambda: dock.status.label.text().startswith("Done") and not dock.session.is_busy, timeout=300_000)
    assert 0.04 < viewer.layers["mask: retina"].data.mean() < 0.12


def test_the_canvas_survives_reset_after_reset(tiny):
    tiny.watch()
    tiny.toggle(Overlay.BREAKS)
    for _ in range(3):
        tiny.run()
        tiny.qtbot.wait(60)
        assert Overlay.BREAKS in tiny.dock.overlays.layers
        tiny.click(tiny.dock.reset_button)
        tiny.qtbot.wait(60)
    assert tiny.viewer.screenshot(flash=False).any()


def test_nothing_is_painted_while_napari_removes_a_layer(tiny):
    tiny.run()
    moves = []
    tiny.dock.status.bar.valueChanged.connect(moves.append)
    tiny.viewer.layers.clear()
    assert not moves
    tiny.wait()
    assert moves == [0]
