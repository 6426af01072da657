"""Any checkpoint and any layer, through the dock."""

import json
import shutil

import dask.array as da
import nibabel as nib
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from qtpy.QtCore import Qt

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from napari_tta.gui.layers.regions import Part
from tests.io.test_files import OBLIQUE, assert_same_place
from tests.samples import organs, tiny_unet, vessels

IMAGE, TRUTH = vessels((200, 260), lines=6)


def type_in_card(user, name, text):
    field = user.dock.models.editor.fields[name]
    field.clear()
    user.qtbot.keyClicks(field, text)
    user.qtbot.keyClick(field, Qt.Key.Key_Return)
    user.wait()


def first_pixel(layer):
    return layer.data_to_world((0,) * layer.ndim)


def test_two_layers_feed_a_two_channel_model_as_one_layer_does(user, tmp_path):
    torch.save(tiny_unet(channels=2).state_dict(), tmp_path / "w.pth")
    user.browse(tmp_path / "w.pth")
    assert "factory" in user.message
    type_in_card(user, "factory", "tests.samples:TinyUNet")
    type_in_card(user, "arguments", '{"channels": 2}')
    first, second = user.viewer.add_image(np.stack([IMAGE, IMAGE[::-1]]), channel_axis=0)
    user.dock.methods.method.value, user.dock.images.layer.value = "ptbn", first
    user.run()
    assert "has 1 channel, but the model takes 2" in user.message
    user.dock.images.more_layers[0].value = second
    user.run()
    from_two = user.mask.data.copy()
    second.translate = (5, 0)
    user.run()
    assert "differs in shape or place" in user.message

    user.viewer.add_image(np.stack([IMAGE, IMAGE[::-1]]))
    assert user.dock.images.axes.native.placeholderText() == "CYX"
    user.run()
    assert 0 < from_two.mean() < 1
    np.testing.assert_array_equal(user.mask.data[1], from_two)


@pytest.mark.parametrize("trusted", [False, True])
def test_a_pickled_network_is_opened_only_if_the_user_agrees(user, tmp_path, trusted):
    torch.save(tiny_unet(), tmp_path / "whole.pth")
    user.answer(trusted)
    user.browse(tmp_path / "whole.pth")
    assert "Do you trust" in user.questions[0]
    assert (user.dock.models.model is not None) == trusted


def test_the_card_can_be_edited_seen_at_work_and_saved(user, vessel_checkpoint, tmp_path):
    user.viewer.add_image(IMAGE)
    user.browse(shutil.copy(vessel_checkpoint, tmp_path / "m.safetensors"))
    user.dock.tabs.setCurrentIndex(3)
    type_in_card(user, "mean", "[0.5, 0.5]")
    assert "mean needs 1 values" in user.message
    type_in_card(user, "mean", "[0.5]")
    user.click(user.dock.models.editor.show_input)
    np.testing.assert_allclose(user.viewer.layers["network input"].data, IMAGE / 255 - 0.5, atol=1e-6)
    user.click(user.dock.models.editor.save)
    assert json.loads((tmp_path / "m.safetensors.card.json").read_text())["mean"] == [0.5]
    assert tta.load_model(tmp_path / "m.safetensors").card.mean == (0.5,)


def test_the_chosen_level_of_a_pyramid_is_used_and_no_other_is_read(user, vessel_checkpoint):
    reads = []
    finest = da.from_array(IMAGE.repeat(2, 0).repeat(2, 1), 100)
    finest = finest.map_blocks(lambda block: reads.append(None) or block, meta=IMAGE[:0, :0])
    source = user.viewer.add_image(
        [finest, da.from_array(IMAGE), da.from_array(IMAGE[::2, ::2])], scale=(3, 3), visible=False
    )
    user.browse(vessel_checkpoint)
    user.dock.methods.method.value, user.dock.images.level.value = "source", 1
    reads.clear()
    user.run()
    assert not reads
    assert dice(user.mask.data > 0, TRUTH) > 0.8
    np.testing.assert_allclose(user.mask.data_to_world((10, 20)), source.data_to_world((20.5, 40.5)))


def test_tuning_on_a_part_and_then_running_on_the_whole(user, vessel_checkpoint):
    source = user.viewer.add_image(np.stack([IMAGE] * 5), scale=(4, 0.5, 0.5), translate=(0, 7, 9))
    user.browse(vessel_checkpoint)
    user.dock.methods.method.value = "ptbn"
    user.viewer.dims.set_current_step(0, 3)

    user.dock.images.part.value = Part.SLICE
    user.run()
    assert user.mask.data.shape == (1, 200, 260)
    np.testing.assert_allclose(first_pixel(user.mask), source.data_to_world((3, 0, 0)))

    user.dock.images.part.value = Part.BOX
    user.run()
    assert "Draw a rectangle" in user.message
    user.viewer.add_shapes([[source.data_to_world((0, 39.5, 49.5))[1:], source.data_to_world((0, 119.5, 149.5))[1:]]])
    user.run()
    assert dice(user.mask.data[0] > 0, TRUTH[40:120, 50:150]) > 0.8
    np.testing.assert_allclose(first_pixel(user.mask), source.data_to_world((3, 40, 50)))

    user.watch()
    user.dock.images.part.value = Part.VISIBLE
    user.viewer.scene.camera.zoom *= 3
    user.viewer.screenshot(flash=False)
    corner = source.corner_pixels[0, 1:].copy()
    assert corner[1] > 0
    user.run()
    np.testing.assert_allclose(first_pixel(user.mask), source.data_to_world((3, *corner)))

    user.dock.images.part.value = Part.WHOLE
    user.run()
    assert user.mask.data.shape == source.data.shape
    np.testing.assert_allclose(first_pixel(user.mask), first_pixel(source))


def test_each_image_of_a_file_is_a_layer_whose_channel_can_be_chosen(user, vessel_checkpoint, tmp_path):
    with tifffile.TiffWriter(tmp_path / "plate.ome.tif") as file:
        for name in ("A1", "A2"):
            about = {"axes": "CYX", "Name": name, "Channel": {"Name": ["DAPI", "GFP"]}}
            file.write(np.stack([IMAGE[::-1], IMAGE]), metadata=about)
    layers = user.viewer.open(tmp_path / "plate.ome.tif", plugin="napari-tta")
    assert [layer.name for layer in layers] == ["plate_A1", "plate_A2"]
    user.browse(vessel_checkpoint)
    user.dock.methods.method.value = "ptbn"
    user.run()
    assert "choose a channel (0 DAPI, 1 GFP)" in user.message
    user.dock.images.channel.native.setCurrentText("1 GFP")
    user.run()
    assert dice(user.mask.data[0] > 0, TRUTH) > 0.8
    user.export("Settings", tmp_path / "s.json")
    user.dock.images.channel.value = 0
    user.load_settings(tmp_path / "s.json")
    assert user.dock.images.channel.value == 1


def test_a_new_labels_layer_is_saved_in_the_place_of_its_image(user, tmp_path):
    nib.save(nib.Nifti1Image(organs()[0].T, OBLIQUE), tmp_path / "heart.nii.gz")
    (image,) = user.viewer.open(tmp_path / "heart.nii.gz", plugin="napari-tta")
    user.viewer._new_labels()
    labels = user.viewer.layers[-1]
    labels.data[1, 2, 3] = 1
    labels.save(str(tmp_path / "new.nii.gz"), plugin="napari-tta")
    assert_same_place(tmp_path / "heart.nii.gz", tmp_path / "new.nii.gz")
    assert nib.load(tmp_path / "new.nii.gz").dataobj[3, 2, 1] == 1
    image.translate = np.add(image.translate, 3)
    with pytest.raises(tta.TTAError, match="place in the patient is unknown"):
        labels.save(str(tmp_path / "moved.nii.gz"), plugin="napari-tta")


def test_a_folder_of_slices_opens_as_one_stack(user, tmp_path):
    for number in (8, 9, 10):
        Image.fromarray(IMAGE // number).save(tmp_path / f"{number}.png")
    (layer,) = user.viewer.open(tmp_path, plugin="napari-tta")
    np.testing.assert_array_equal(layer.data, [IMAGE // number for number in (8, 9, 10)])
