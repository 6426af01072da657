"""Whatever the user does, what is on show belongs to the image, the model and the settings that the dock names."""

import io

import dask.array as da
import numpy as np
import pytest
import tifffile
from PIL import Image
from qtpy.QtCore import Qt

import napari_tta as tta
from napari_tta.engine.inspection import Kind, Score
from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.gui.jobs.session import State
from napari_tta.gui.layers.overlays import is_overlay
from napari_tta.gui.reader import get_reader
from tests.command import napari_tta
from tests.gui.user import GAPPED, TRUTH
from tests.samples import organs, vessels

OTHER = vessels((48, 48), seed=3, lines=1)[0]


def overlays_of(user):
    return [layer for layer in user.viewer.layers if is_overlay(layer) and layer.visible]


def test_another_image_takes_the_result_off_show_until_its_own_is_chosen_again(tiny, tmp_path):
    tiny.toggle(Overlay.HEAT_MAP)
    tiny.run()
    photo, mask = tiny.viewer.layers["photo"], tiny.mask.data.copy()
    other = tiny.viewer.add_image(OTHER)
    tiny.export("Mask", tmp_path / "mask.png")
    assert "nothing to export" in tiny.message and not overlays_of(tiny)
    tiny.dock.images.layer.value = photo
    tiny.wait()
    np.testing.assert_array_equal(tiny.mask.data, mask)
    assert list(tiny.viewer.layers)[:2] == [other, photo]

    photo.data = GAPPED[::-1]
    tiny.wait()
    assert "image has changed" in tiny.message and not overlays_of(tiny)


def as_jpeg(array):
    Image.fromarray(array).save(file := io.BytesIO(), "JPEG", quality=60)
    return np.asarray(Image.open(file))


def test_a_picture_of_labels_never_becomes_the_input_unasked(tiny):
    white = TRUTH * np.uint8(255)
    for labels in (TRUTH, white, as_jpeg(white), np.dstack([white] * 3), organs()[1]):
        tiny.viewer.add_image(labels)
        assert tiny.dock.images.layer.value.name == "photo"
    for image in (GAPPED[::-1], organs()[0], as_jpeg(OTHER)):
        assert tiny.viewer.add_image(image) is tiny.dock.images.layer.value


def test_the_caption_is_never_done_over_another_step_or_other_settings(tiny):
    session, dock, lies = tiny.dock.session, tiny.dock, []

    def check():
        result = session.result
        if result and f"Step {result.step.index} " not in dock.timeline.label.text():
            lies.append("step")
        if tiny.caption.startswith("Done") and (result.step.index, result.step.settings) != (
            dock.timeline.slider.value,
            dock.methods.settings,
        ):
            lies.append("done")

    session.changed.connect(check)
    tiny.run()
    tiny.set(threshold=0.2, seed=1)
    tiny.wait()
    tiny.scrub(0)
    assert session.state is State.DONE
    dock.live.value = False
    for change in (lambda: tiny.set(seed=2), lambda: setattr(dock.methods.method, "value", "ptbn")):
        change()
        assert session.state is State.OUTDATED and "other settings" in tiny.caption
        tiny.run()
    assert not lies


@pytest.mark.parametrize(("name", "value"), [("size", 48), ("normalize", "minmax")])
def test_live_follows_the_card(tiny, vessel_checkpoint, name, value):
    tiny.run()
    tiny.state(name, value)
    tiny.wait()
    adapter = tta.Adapter(tta.load_model(vessel_checkpoint, **{name: value}), **tiny.dock.methods.settings.model_dump())
    np.testing.assert_array_equal(tiny.result.step.probability, adapter.adapt(GAPPED).probability)


def test_going_back_to_an_image_of_a_continual_stream_piles_nothing_up(tiny, vessel_checkpoint):
    tiny.dock.methods.continual.value = True
    images = {"photo": GAPPED, "b": OTHER, "c": OTHER.T}
    stream = tta.Adapter(tta.load_model(vessel_checkpoint), **tiny.dock.methods.settings.model_dump())
    expected = {name: stream.adapt(image).probability for name, image in images.items()}
    for name in ("photo", "b", "photo", "c", "b"):
        if name not in tiny.viewer.layers:
            tiny.viewer.add_image(images[name], name=name)
        tiny.dock.images.layer.value = tiny.viewer.layers[name]
        tiny.run()
        np.testing.assert_array_equal(tiny.result.step.probability, expected[name])


def test_inspect_sees_painting(tiny):
    inspector = tiny.inspect()
    tiny.run()
    pieces = inspector.curves.scores[-1][Score.COMPONENTS]
    tiny.open_page(inspector.places)
    gaps = [place for place in inspector.places.listed if place.kind is Kind.OPEN]
    tiny.mask.data_setitem(np.nonzero(TRUTH), 1)
    tiny.wait()
    assert gaps and not [place for place in inspector.places.listed if place.kind is Kind.OPEN]
    tiny.open_page(inspector.curves)
    assert inspector.curves.scores[-1][Score.COMPONENTS] < pieces


@pytest.mark.parametrize(
    ("place", "other"),
    [
        ({"scale": (2.5, 1, 1), "translate": (7.3, 0, 0)}, {"scale": (4, 1, 1)}),
        ({"scale": (-3, 1, 1)}, {"scale": (0.7, 1, 1), "translate": (-40.2, 0, 0)}),
        ({"scale": (0.005, 0.001, 0.001), "units": ("mm",) * 3}, {"scale": (2, 1, 1), "units": ("µm",) * 3}),
    ],
)
def test_worst_slice_shows_that_slice_wherever_the_layers_lie(user, organ_checkpoint, place, other):
    volume = organs()[0]
    volume[4] = vessels(volume.shape[1:])[0]
    user.viewer.add_image(np.zeros((3, 8, 8)), **other)
    layer = user.viewer.add_image(volume, **place)
    user.browse(organ_checkpoint)
    user.dock.methods.method.value = "source"
    slices = user.inspect().curves.slices
    user.run()
    user.click(slices.worst)
    np.testing.assert_array_equal(layer._slice.image.raw, volume[np.nanargmin(slices.plot.values)])
    for number in range(len(volume)):
        slices.plot.picked.emit(number)
        np.testing.assert_array_equal(layer._slice.image.raw, volume[number])


def test_the_users_own_keys_outlive_the_inspect_dock(tiny):
    pressed = []
    tiny.viewer.bind_key("N", lambda _: pressed.append("N"))
    inspector = tiny.inspect()
    tiny.viewer.bind_key("T", lambda _: pressed.append("T"), overwrite=True)
    tiny.press(inspector, Qt.Key.Key_N)
    tiny.viewer.window.remove_dock_widget(tiny.inspect_dock)
    for key in (Qt.Key.Key_N, Qt.Key.Key_T):
        tiny.press(tiny.dock, key)
    assert pressed == ["N", "N", "T"] and len(tiny.viewer.keymap) == 2


@pytest.mark.parametrize("method", ["ptbn", "tent", "topotta"])
def test_settings_exported_at_step_0_make_step_0s_mask(tiny, vessel_checkpoint, tmp_path, method):
    Image.fromarray(GAPPED // 2).save(tmp_path / "dim.png")
    tiny.viewer.open(tmp_path / "dim.png")
    tiny.dock.methods.method.value = method
    tiny.run()
    last = tiny.mask.data.copy()
    tiny.scrub(0)
    tiny.export("Settings", tmp_path / "s.json")
    options = "--model", vessel_checkpoint, "--settings", tmp_path / "s.json", "--out", tmp_path / "out"
    assert napari_tta("adapt", tmp_path / "dim.png", *options).code == 0
    np.testing.assert_array_equal(Image.open(tmp_path / "out/dim_mask.png"), tiny.mask.data)
    assert (last != tiny.mask.data).any()


@pytest.mark.parametrize("ending", ["import sys; sys.exit(2)", "raise KeyboardInterrupt"])
def test_code_that_exits_hangs_nothing(tiny, tmp_path, ending):
    (tmp_path / "net.py").write_text(ending)
    tiny.dock.models.replace_changes({"preprocess": f"{tmp_path / 'net.py'}:scale"})
    tiny.run()
    assert "ends the program" in tiny.message or "KeyboardInterrupt" in tiny.message
    tiny.dock.models.replace_changes({})
    tiny.run()
    assert tiny.message.startswith("Done")


def test_run_reads_lazy_data_again(tiny):
    array = GAPPED.copy()
    tiny.viewer.add_image(da.zeros_like(array).map_blocks(lambda _: array.copy(), dtype=array.dtype))
    tiny.run()
    assert tiny.mask.data.any()
    array[:] = 0
    tiny.run()
    assert not tiny.mask.data.any()


def test_the_reader_leaves_to_other_plugins_what_they_read_better(tmp_path):
    for name in ("a.zarr/0.tif", "a.zarr/1.tif", "mixed/cat.tif", "mixed/dog.tif", "stack/z1.tif", "stack/z2.tif"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(tmp_path / name, GAPPED)
    with tifffile.TiffWriter(tmp_path / "pyramid.tif") as file:
        file.write(GAPPED, subifds=1)
        file.write(GAPPED[::2, ::2], subfiletype=1)
    assert [path.name for path in tmp_path.iterdir() if get_reader(str(path))] == ["stack"]
