"""How the default's student learns: its label, its crop and the lengths of its steps."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_tta.analysis.overlap import dice
from napari_tta.methods.draws import Draws
from napari_tta.methods.filters import local_maximum, local_mean
from napari_tta.methods.learning import dice_loss, hardened
from napari_tta.methods.topotta.crop import Crop
from napari_tta.methods.topotta.method import TopoTTA
from napari_tta.methods.topotta.settings import BREAKS, TopoTTASettings
from tests.engine.test_adapter import adapter
from tests.methods.harness import batch_of, in_float64
from tests.samples import vessels


@pytest.mark.parametrize("shape", [(9, 14), (2, 7, 6)])
@pytest.mark.parametrize("side", [3, 5])
def test_the_filters_equal_scipys(shape, side):
    values = np.random.default_rng(0).random(shape)
    for ours, theirs in ((local_maximum, ndimage.maximum_filter), (local_mean, ndimage.uniform_filter)):
        np.testing.assert_allclose(
            ours(torch.from_numpy(values)[None, None], side)[0, 0], theirs(values, side, mode="constant")
        )


def test_the_label_takes_in_a_faint_structure_and_neither_widens_nor_hollows_a_clear_one():
    foreground = torch.zeros(1, 1, 30, 70)
    foreground[..., 10], foreground[..., 29:61], foreground[..., 30:60] = 0.4, 0.4, 0.95
    probabilities = torch.cat([1 - foreground, foreground], dim=1)
    for margin, expected in ((0.15, [10, *range(30, 60)]), (0, [10, *range(29, 61)])):
        assert hardened(probabilities, 0.3, margin)[0, 1, 15].nonzero().flatten().tolist() == expected


def test_the_dice_loss_of_a_sure_prediction_is_one_minus_its_dice():
    masks = [vessels(seed=seed)[1] for seed in (0, 1)]
    target, found = (torch.from_numpy(np.stack([~mask, mask]))[None].float() for mask in masks)
    assert dice_loss(target, 50 * found).item() == pytest.approx(1 - dice(*masks), abs=2e-3)
    assert dice_loss(target, 50 * target).item() == pytest.approx(0)


@given(shape=st.sampled_from([(200, 301), (90, 260), (5, 140, 131)]), share=st.floats(0.25, 1), seed=st.integers(0, 99))
def test_a_crop_draws_on_both_halves_and_its_pixels_go_back_to_their_places(shape, share, seed):
    numbers = 1 + torch.arange(np.prod(shape), dtype=torch.float32).view(1, 1, *shape)
    crop = Crop.drawn(Draws((seed,)), numbers, share)
    back = crop.undo(crop.of(numbers))
    seen = back > 0
    assert torch.equal(back[seen], numbers[seen]) and seen.sum() == np.prod(crop.shape)
    assert all(kept == side for kept, side in zip(crop.shape, shape, strict=True) if side <= 128)
    assert crop.shape[-1] == shape[-1] or seen[..., : shape[-1] // 2].sum() == seen.sum() / 2
    assert Crop.drawn(Draws((seed,)), numbers, 1).shape == shape


def first_update(module, shape=(64, 48), **values):
    network, _ = in_float64(module)
    method = TopoTTA(network, TopoTTASettings(**values))
    batch = batch_of(network, torch.from_numpy(vessels(shape)[0] / 255)[None, None])
    return network, *method.update(method.begin(None), batch, BREAKS, Draws((0,)))


def test_the_student_sees_every_pseudo_break_whole(vessel_net):
    shape, values = (208, 256), {"crop_share": 0.5, "key_point_share": 0.05}
    breaks = first_update(vessel_net, shape, **values)[2].breaks
    crop = Crop.drawn(Draws((0,)).at("crop"), breaks.hard_images, 0.5)
    seen = crop.undo(torch.ones(1, 1, *crop.shape))[0, 0] > 0
    assert crop.shape == (128, 128) and breaks.valid.sum() > 5
    assert all(seen[y : y + 16, x : x + 16].all() for y, x in breaks.windows[breaks.valid])
    assert dice(breaks.student_foreground[0].numpy(), (breaks.teacher_foreground[0] & seen).numpy()) > 0.6


def test_a_kernels_first_step_is_in_proportion_to_its_size(vessel_net):
    network, state, _ = first_update(vessel_net)
    before, after = network.named(network.source_weights), network.named(state.student.values)
    for name, kernel in before.items():
        if kernel.ndim > 1:
            longest = (after[name] - kernel).abs().max() / kernel.square().mean().sqrt()
            assert longest.item() == pytest.approx(1.5e-4 / 0.03, rel=1e-3)


def test_a_still_teacher_labels_a_whole_image_once_and_that_changes_nothing(vessel_net):
    network, _ = in_float64(vessel_net)
    method, passes, weights = TopoTTA(network, TopoTTASettings()), [], []
    batch = batch_of(network, torch.from_numpy(vessels((48, 48))[0] / 255)[None, None])
    for is_whole in (False, True):
        network.before_pass = lambda is_whole=is_whole: passes.append(is_whole)
        state = method.begin(None)
        for number in range(3):
            state, _ = method.update(state, replace(batch, is_whole=is_whole), BREAKS, Draws((number,)))
        weights.append(state.student.values)
    assert (passes.count(False), passes.count(True)) == (3 * (4 + 1), 4 + 3)
    assert torch.equal(*weights)
    assert method.begin(state).label is None


def test_each_batch_of_a_stack_is_taught_its_own_label(vessel_net):
    stack, truth = (np.stack(parts) for parts in zip(*(vessels((48, 48), seed) for seed in range(4)), strict=True))
    run = adapter(vessel_net, batch_size=2, max_batches=2, stage2_iterations=2).adapt(stack, "ZYX")
    assert min(dice(label > 0, lines) for label, lines in zip(run.steps[-1].pseudo_label, truth, strict=True)) > 0.7
