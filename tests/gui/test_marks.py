"""Marks, one-key fixes and teaching, through the docks."""

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox

import napari_tta as tta
from napari_tta.analysis.topology import count_components
from napari_tta.engine.inspection import Kind
from napari_tta.gui.layers.regions import Part
from tests.gui.user import GAPPED, TRUTH


def marks_of(user):
    return user.dock.marks.layer


def test_a_stroke_is_obeyed_at_once_then_learned_from_and_can_be_undone(tiny, vessel_checkpoint):
    tiny.run()
    before = tiny.mask.data.copy()
    tiny.click(tiny.dock.corrections.add)
    layer = tiny.viewer.layers.selection.active
    assert (layer, layer.mode, layer.selected_label) == (marks_of(tiny), "paint", 2)
    layer.paint((30, 60), 2)
    tiny.dock.marks.catch_up()
    np.testing.assert_array_equal(tiny.mask.data, before | (layer.data == 2))
    tiny.wait()
    adapter = tta.Adapter(tta.load_model(vessel_checkpoint), **tiny.dock.methods.settings.model_dump())
    np.testing.assert_array_equal(tiny.result.step.probability, adapter.adapt(GAPPED, marks=layer.data).probability)
    assert tiny.viewer.layers.selection.active is layer
    layer.undo()
    tiny.wait()
    np.testing.assert_array_equal(tiny.mask.data, before)


def test_painting_on_a_part_of_the_mask_becomes_marks_that_outlive_everything(tiny, organ_checkpoint):
    photo = tiny.viewer.layers["photo"]
    tiny.viewer.add_shapes([[(9.5, 19.5), (59.5, 75.5)]])
    tiny.dock.images.part.value = Part.BOX
    tiny.run()
    tiny.mask.data[22, 5] = 7
    tiny.scrub(0)
    assert np.argwhere(marks_of(tiny).data == 2).tolist() == [[32, 25]]
    other = tiny.viewer.add_image(GAPPED[::-1])
    tiny.run()
    assert marks_of(tiny) is None and not tiny.viewer.layers["marks: photo"].visible
    tiny.viewer.layers.remove(other)
    tiny.click(tiny.dock.reset_button)
    tiny.browse(organ_checkpoint)
    tiny.dock.images.layer.value, tiny.dock.images.part.value = photo, Part.WHOLE
    tiny.run()
    assert tiny.mask.data[32, 25] == 2
    marks_of(tiny).paint((3, 3), 9)
    tiny.wait()
    assert "9, which is no class" in tiny.message


@pytest.mark.parametrize("folder", [".", "elsewhere"])
def test_marks_are_saved_beside_the_mask_and_come_back(tiny, tmp_path, folder):
    Image.fromarray(GAPPED).save(tmp_path / "cell.png")
    (tmp_path / folder).mkdir(exist_ok=True)
    tiny.viewer.open(tmp_path / "cell.png")
    tiny.run()
    tiny.mask.paint((30, 60), 1)
    tiny.wait()
    marks, mask = marks_of(tiny).data.copy(), tiny.mask.data.copy()
    tiny.export("Mask", tmp_path / folder / "cell_mask.png")
    np.testing.assert_array_equal(Image.open(tmp_path / folder / "cell_mask_marks.png"), marks)
    tiny.viewer.layers.clear()
    assert not tiny.dock.window().findChild(QMessageBox)
    tiny.viewer.open(tmp_path / "cell.png")
    if folder != ".":
        tiny.viewer.open(tmp_path / folder / "cell_mask.png", plugin="napari-tta")
    tiny.run()
    np.testing.assert_array_equal(tiny.mask.data, mask)


def test_deleting_unsaved_marks_asks(tiny):
    tiny.click(tiny.dock.corrections.erase)
    layer = marks_of(tiny)
    layer.paint((5, 5), 1)
    for answer, stays in ((QMessageBox.StandardButton.No, True), (QMessageBox.StandardButton.Yes, False)):
        tiny.viewer.layers.remove(layer)
        (box,) = [one for one in tiny.dock.window().findChildren(QMessageBox) if one.isVisible()]
        box.button(answer).click()
        tiny.wait()
        assert (marks_of(tiny) is layer) == stays


@pytest.mark.parametrize(("key", "pieces"), [(Qt.Key.Key_J, 2), (Qt.Key.Key_K, 3)])
def test_one_key_joins_or_dismisses_a_gap(tiny, key, pieces):
    inspector = tiny.inspect()
    tiny.dock.methods.method.value = "ptbn"
    tiny.run()
    tiny.open_page(inspector.places)
    inspector.places.kind.value = Kind.OPEN
    tiny.press(inspector.places.list, Qt.Key.Key_N)
    tiny.press(inspector.places.list, key)
    marked = marks_of(tiny).data > 0
    assert marked.any() and TRUTH[marked].mean() > 0.6
    assert count_components(tiny.mask.data) == pieces and not inspector.places.listed


def test_keys_cut_and_delete_under_the_pointer(tiny):
    tiny.dock.methods.method.value = "source"
    inspector = tiny.inspect()
    tiny.run()
    pieces, tiny.viewer.mouse_over_canvas = count_components(tiny.mask.data), True
    for key, column, change in ((Qt.Key.Key_C, 30, 1), (Qt.Key.Key_D, 60, 0)):
        tiny.viewer.cursor.position = (32 + np.flatnonzero(tiny.mask.data[32:, column])[0], column)
        tiny.press(inspector, key)
        assert count_components(tiny.mask.data) == pieces + change
    assert tiny.mask.data[32:, :20].any() and not tiny.mask.data[32:, 40:].any()


def test_teach_makes_and_chooses_the_model_of_the_api(tiny, vessel_checkpoint, tmp_path):
    tiny.click(tiny.dock.corrections.teach)
    assert "nothing to teach" in tiny.message
    tiny.dock.methods.method.value = "source"
    tiny.run()
    tiny.mask.data_setitem(np.nonzero(TRUTH), 1)
    tiny.wait()
    tiny.monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: (str(tmp_path / "mine"), ""))
    tiny.click(tiny.dock.corrections.teach)
    assert tiny.dock.models.source.value == str(tmp_path / "mine.safetensors")
    taught = tta.teach(tta.load_model(vessel_checkpoint), [(GAPPED, marks_of(tiny).data)])
    np.testing.assert_array_equal(tiny.result.step.probability, tta.Adapter(taught, "source").adapt(GAPPED).probability)
