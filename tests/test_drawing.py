"""Drawn tubes against geometry, and the camera against Poisson's law."""

import numpy as np
import pytest

from napari_tta.analysis.topology import count_components
from napari_tta.drawing.rendering import Defocus, Microscope
from napari_tta.drawing.specimens import axon_stack, defocused_stack, neuron, photographed, random_scene


@pytest.mark.parametrize("radius", [3, 6.5, 10])
def test_a_ball_has_its_volume_and_its_place(radius):
    centre = np.array([[15.0, 20.3, 14.6]])
    ball = Microscope((16, 40, 32), slice_spacing=2).balls(centre, np.array([radius]), np.ones(1), 0.8)
    assert 2 * ball.sum() == pytest.approx(4 / 3 * np.pi * radius**3, rel=0.08)
    np.testing.assert_allclose((np.indices(ball.shape) * ball).sum((1, 2, 3)) / ball.sum(), [7.5, 20.3, 14.6], atol=0.1)


def test_what_crosses_an_edge_does_not_come_back_on_the_other_side():
    disc = Microscope((1, 20, 20)).balls(np.array([[9.0, 10, 0]]), np.array([5.0]), np.ones(1), 0.8)
    assert disc[0, 10, :5].all()
    assert not disc[0, :, 7:].any()


@pytest.mark.parametrize("shape", [(1, 64, 80), (8, 64, 80)])
@pytest.mark.parametrize("seed", range(4))
def test_the_mask_lies_where_the_light_is_and_holds_the_centreline(seed, shape):
    scene = random_scene(np.random.default_rng(seed), shape)
    assert scene.light.shape == scene.mask.shape == shape
    assert scene.light.min() >= 0
    assert scene.light[scene.centreline].mean() > 2 * np.median(scene.light[~scene.mask])
    assert scene.mask[scene.centreline].all()
    np.testing.assert_array_equal(scene.light, random_scene(np.random.default_rng(seed), shape).light)


def test_a_neuron_is_one_piece_and_an_axon_leaves_its_stack_nearly_empty():
    assert count_components(neuron(np.random.default_rng(0), 192).mask) == 1
    stack = axon_stack(np.random.default_rng(0), (24, 128, 128))
    assert 0 < stack.mask.mean() < 0.03
    assert stack.mask[tuple((stack.points / [3, 1, 1]).round().astype(int).T)].all()


def test_defocus_keeps_the_light_and_makes_it_wider_and_dimmer_away_from_the_focus():
    dye = np.zeros((31, 41, 41), np.float32)
    dye[15, 20, 20] = 1
    light = Microscope(dye.shape, 3, 1, 6, haze=0, defocus=Defocus(skew=2)).image_of(dye)
    assert light.sum() == pytest.approx(1, abs=1e-3)
    assert np.unravel_index(light.argmax(), light.shape) == (15, 20, 20)
    totals, peaks = light.sum(axis=(1, 2)), light[15:26, 20, 20]
    assert (np.diff(peaks) < 0).all()
    assert (np.diff(totals[15:26] / peaks) > 0).all()
    assert totals[16:].sum() > 1.5 * totals[:15].sum()


def test_the_mask_of_a_defocused_axon_leaves_out_most_of_its_light():
    scene = defocused_stack(np.random.default_rng(0), (24, 96, 96))
    assert scene.mask[tuple((scene.points / [3, 1, 1]).round().astype(int).T)].all()
    assert 0.1 < scene.light[scene.mask].sum() / scene.light.sum() < 0.5


def test_shot_noise_grows_with_the_light():
    image = photographed(np.random.default_rng(0), np.repeat([[0.0], [1.0]], 20000, axis=1), 50, 0.1, read_noise=2)
    np.testing.assert_allclose(image.mean(axis=1), [0.1, 1.1], atol=0.005)
    np.testing.assert_allclose((50 * image).var(axis=1), [5 + 4, 55 + 4], rtol=0.05)
