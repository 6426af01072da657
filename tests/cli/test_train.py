import numpy as np
import pytest
import torch
from PIL import Image

import napari_tta as tta
from napari_tta.analysis.overlap import dice, mean_dice
from napari_tta.models.bundled import bundled_models
from napari_tta.training.augmentation import augmentation
from tests.command import napari_tta
from tests.conftest import train_from_files
from tests.samples import organs, vessels


def source_mask(checkpoint, image):
    return tta.Adapter(tta.load_model(checkpoint), "source").adapt(image).mask


def test_a_thin_stack_is_padded_for_training_as_it_is_for_inference():
    stack = torch.rand(1, 3, 8, 8) + 1
    padded = augmentation((8, 8, 8), strong=False, seed=0)({"image": stack, "classes": stack.round()})["image"]
    assert padded.shape == (1, 8, 8, 8)
    assert (padded[:, 3:] == padded[:, 2:3]).all()


def test_trained_2d_models_segment_new_images(vessel_checkpoint, organ_checkpoint):
    (image, truth), (volume, classes) = vessels(seed=50), organs(seed=50)
    assert dice(source_mask(vessel_checkpoint, image) > 0, truth) > 0.8
    assert mean_dice(source_mask(organ_checkpoint, volume) // 2, classes, 3) > 0.85
    assert tta.load_model(organ_checkpoint).card.label_values == (0, 2, 4)


@pytest.mark.parametrize(("recipe", "classes"), [("strong", 2), ("topotta", 3)])
def test_trained_3d_models_segment_new_volumes(tmp_path, recipe, classes):
    cases = [
        (image, labels.clip(0, classes - 1)) for image, labels in (organs((32, 32, 32), seed) for seed in range(3))
    ]
    options = "--recipe", recipe, "--dimensions", 3, "--width", 8, "--epochs", 60
    checkpoint = train_from_files(tmp_path, "model", cases[:2], *options)
    # After so few steps, the stored statistics still lag behind the weights.
    mask = tta.Adapter(tta.load_model(checkpoint), "ptbn").adapt(cases[2][0]).mask
    assert mean_dice(mask, cases[2][1], classes) > 0.7


@pytest.mark.parametrize(("labels", "cause"), [(np.zeros((9, 9)), "all background"), (np.ones((9, 8)), "has shape")])
def test_unusable_labels_are_refused(tmp_path, labels, cause):
    for folder, array in (("images", np.eye(9)), ("labels", labels)):
        (tmp_path / folder).mkdir()
        Image.fromarray(array.astype(np.uint8)).save(tmp_path / folder / "a.png")
    assert (
        cause in napari_tta("train", tmp_path / "images", tmp_path / "labels", "--out", tmp_path / "m.safetensors").err
    )


@pytest.mark.parametrize("name", bundled_models())
def test_a_bundled_model_is_small_and_credits_its_data(name):
    card = tta.load_model(name).card
    assert bundled_models()[name].stat().st_size <= 5e6
    assert card.credit
    assert card.licence
