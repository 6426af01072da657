"""What the bundled models must do, on drawn images; and that their recipes still run."""

import hashlib
import itertools
from copy import deepcopy

import numpy as np
import pytest
import torch
from PIL import Image

import napari_tta as tta
from benchmarks.axons import centreline_scores, trace_points
from napari_tta.analysis.overlap import cl_dice
from napari_tta.drawing.specimens import axon_stack, neuron, photographed
from napari_tta.models.architectures.frozen_unet import frozen
from napari_tta.models.bundled import bundled_models
from recipes import fundus, neurites
from recipes.__main__ import batches
from recipes.patches import SIDE, Picture
from tests.samples import vessels


def neurites_mask(image, **card):
    """Half of the statistics are measured, which made junk of a sparse stack while every norm measured."""
    adapter = tta.Adapter(
        tta.load_model("neurites", **card), "ptbn", test_statistics=0.5, min_size=20, dropout_passes=1
    )
    return adapter.adapt(image, "ZYX"[-image.ndim :]).mask > 0


def test_neurites_finds_a_dim_axon_in_a_nearly_empty_stack():
    rng = np.random.default_rng(0)
    scene = axon_stack(rng, (16, 128, 128))
    assert centreline_scores(neurites_mask(photographed(rng, scene.light, 12)), scene.points, 3)[0] > 90


def test_neurites_finds_a_neuron_in_a_plane():
    rng = np.random.default_rng(0)
    scene = neuron(rng, 256)
    assert cl_dice(neurites_mask(photographed(rng, scene.light[0])), scene.mask[0]) > 0.9


@pytest.mark.parametrize("shape", [(128, 128), (3, 96, 96)])
def test_neurites_finds_nothing_in_noise_and_next_to_nothing_if_that_is_stretched(shape):
    noise = np.random.default_rng(0).poisson(20, shape)
    assert not neurites_mask(noise).any()
    assert neurites_mask(noise, normalize="percentile").mean() < 0.001


@pytest.mark.parametrize(("name", "digest"), [("fundus", "5f983e92a5ed7f29"), ("neurites", "e4d239510964fd50")])
def test_a_released_model_stays_as_it_was_but_is_not_offered(name, digest):
    assert hashlib.sha256(tta.load_model(f"{name}-0.1.0").path.read_bytes()).hexdigest().startswith(digest)
    assert f"{name}-0.1.0" not in bundled_models()


def test_freezing_keeps_the_output_and_loads_from_bare_weights(tmp_path):
    module, images = tta.load_model("neurites-0.1.0").module, torch.rand(2, 1, 32, 32)
    torch.save(frozen(deepcopy(module)).state_dict(), tmp_path / "bare.pth")
    model = tta.load_model(tmp_path / "bare.pth")
    assert (model.card.architecture, len(model.anatomy.batch_norms)) == ("frozen_unet", 1)
    for learning in (True, False):
        with torch.set_grad_enabled(learning):
            torch.testing.assert_close(model.module(images), module(images))


def test_centreline_scores_count_points_within_six_pixels(tmp_path):
    (tmp_path / "a.swc").write_text("# x, y, z\n1 2 0 5 2 1 -1\n2 2 99.5 5 2 1 1\n")
    mask = np.zeros((8, 12, 100), bool)
    mask[3, 5, :45] = mask[7, 5, :45] = True
    _, precision, recall = centreline_scores(mask, trace_points(tmp_path / "a.swc", 3), 3)
    assert (precision, recall) == (50, pytest.approx(50, abs=1))


@pytest.fixture
def data(tmp_path):
    image, mask = vessels((150, 190))
    for name in ("chase", "hrf", "dendrite_larva", "dendrite_adult", "octa_rossa"):
        for folder, array in (("images", np.dstack([image] * 3)), ("labels", mask)):
            (tmp_path / name / "train" / folder).mkdir(parents=True)
            Image.fromarray(array).save(tmp_path / name / "train" / folder / "a.png")
    return tmp_path


@pytest.mark.parametrize("zoom", [0.7, 1.4])
def test_a_turned_patch_keeps_its_label_on_its_vessels(data, zoom):
    picture = Picture.read(data / "hrf/train/images/a.png", data / "hrf/train/labels/a.png", 1)
    patch = picture.patch(np.random.default_rng(0), zoom)
    assert cl_dice(patch.image[0] > 0.5, patch.mask) > 0.95
    assert cl_dice(patch.centreline, patch.mask) > 0.9


@pytest.mark.parametrize("recipe", [fundus, neurites])
def test_a_recipe_gives_batches_that_its_model_takes(data, recipe, monkeypatch):
    monkeypatch.setattr(neurites, "SCENES", 1)
    rng = np.random.default_rng(0)
    for images, classes, weights in itertools.islice(batches(recipe.sources(data, rng), 2, rng), 8):
        assert images.shape[1:] == (3, SIDE, SIDE)
        assert images.isfinite().all()
        assert (weights[classes == 0] == 1).all()
        assert weights.max() > 1
