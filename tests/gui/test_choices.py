"""What the Adapt dock saves, loads and remembers."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from napari_tta.gui.adapt.dock import AdaptDock
from tests.command import napari_tta
from tests.gui.user import GAPPED


def test_saved_settings_come_back_and_give_the_same_mask_from_the_command_line(tiny, vessel_checkpoint, tmp_path):
    tiny.state("size", 48)
    tiny.save_settings(tmp_path / "s.json")
    saved = tiny.dock.methods.settings
    tiny.set(break_weight=2, threshold=0.9)
    tiny.dock.methods.method.value = "ptbn"
    tiny.state("size", 64)
    tiny.run()
    tiny.load_settings(tmp_path / "s.json")
    assert (tiny.dock.methods.settings, tiny.dock.models.input.boxes["size"].currentText()) == (saved, "48")
    Image.fromarray(GAPPED).save(tmp_path / "photo.png")
    options = "--model", vessel_checkpoint, "--settings", tmp_path / "s.json", "--out", tmp_path / "out"
    assert napari_tta("adapt", tmp_path / "photo.png", *options).code == 0
    np.testing.assert_array_equal(Image.open(tmp_path / "out/photo_mask.png"), tiny.mask.data)


def test_axes_are_saved_in_the_order_of_the_file(user, tmp_path):
    nib.save(nib.Nifti1Image(np.ones((4, 20, 30), "u1"), np.diag([5, 1, 1, 1])), tmp_path / "v.nii")
    user.viewer.open(tmp_path / "v.nii", plugin="napari-tta")
    user.dock.images.axes.value = "TYX"
    user.save_settings(tmp_path / "s.json")
    user.dock.images.axes.value = ""
    user.load_settings(tmp_path / "s.json")
    assert json.loads((tmp_path / "s.json").read_text())["axes"] != "TYX"
    assert user.dock.images.axes.value == "TYX"


@pytest.mark.parametrize("trusted", [False, True])
def test_a_file_that_names_code_is_loaded_only_if_the_user_agrees(tiny, tmp_path, trusted):
    code = tmp_path / "mine.py"
    code.write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\ndef same(image): return image / 255\n")
    (tmp_path / "s.json").write_text(json.dumps({"method": "source", "card": {"preprocess": f"{code}:same"}}))
    tiny.answer(trusted)
    tiny.load_settings(tmp_path / "s.json")
    tiny.run()
    assert "Do you trust" in tiny.questions[0]
    assert (tmp_path / "ran").exists() == (tiny.dock.methods.method.value == "source") == trusted


def test_a_wrong_file_is_a_sentence_and_changes_nothing(tiny, tmp_path):
    before = tiny.dock.methods.settings
    for text, cause in (("<b>", "Cannot read"), ('{"method": "ptbn", "settings": {"threshold": 7}}', "threshold")):
        (tmp_path / "s.json").write_text(text)
        tiny.load_settings(tmp_path / "s.json")
        assert cause in tiny.message
        assert tiny.dock.methods.settings == before


def test_models_that_loaded_and_still_exist_are_offered_by_the_next_dock(user, vessel_checkpoint, tmp_path):
    paths = [tmp_path / folder / "best.safetensors" for folder in ("a", "b", "gone", "broken")]
    user.answer(False)
    for path in paths:
        path.parent.mkdir()
        shutil.copy(__file__ if path is paths[3] else vessel_checkpoint, path)
        user.browse(path)
    paths[2].unlink()
    user.viewer.window.remove_dock_widget(user.dock)
    user.dock = AdaptDock(user.viewer)
    user.viewer.window.add_dock_widget(user.dock)
    assert [one for one in user.dock.models.source.choices if "best" in one] == [str(paths[1]), str(paths[0])]


def test_the_verdict_leads_and_what_auto_chose_is_told_and_can_be_pinned(tiny, vessel_checkpoint):
    tiny.viewer.add_image(255 - GAPPED)
    tiny.set(follow_shift=False)
    tiny.state("size", "auto")
    tiny.state("normalize", "auto")
    tiny.run()
    run, mask = tiny.result.run, tiny.mask.data.copy()
    assert run.verdict.capitalize() in tiny.dock.status.verdict.text() and "inverted" in tiny.caption
    tiny.click(tiny.dock.pin_button)
    assert tiny.dock.models.input.boxes["invert"].currentText() == "yes"
    assert tiny.result.run is not run and not tiny.result.run.chosen_card
    np.testing.assert_array_equal(tiny.mask.data, mask)
    tiny.state("zoom", 0.5)
    tiny.wait()
    assert tiny.result.step.image.grid.working_shape == (32, 40)


def test_class_names_are_the_masks_features(tiny):
    tiny.dock.models.replace_changes({"class_names": ["background", "vessel"]})
    tiny.run()
    assert tiny.mask.features.to_dict("list") == {"index": [0, 1], "class": ["background", "vessel"]}
