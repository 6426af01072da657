"""How the default judges an image before it adapts to it."""

import numpy as np
import pytest
import torch
from torch import nn

from napari_tta.analysis.overlap import dice
from napari_tta.engine.settings_file import SettingsFile
from tests.engine.test_adapter import adapter
from tests.samples import tiny_unet, trained, vessels

IMAGE, TRUTH = vessels()
FAMILIAR = vessels((48, 48), lines=1)[0]


def longest_step(run):
    """Adam's first step moves a weight by its whole rate."""
    return float((run.steps[-1]._learned.last.weights - run.method.network.source_weights).abs().max())


def test_statistics_that_turn_noise_into_structure_are_not_used(vessel_net):
    image = np.random.default_rng(0).normal(38, 10, (256, 256)).astype(np.uint8)
    image[100:132, 100:132], line = vessels((32, 32), lines=1)
    truth = np.pad(line, (100, 124))
    unchecked, checked = (
        adapter(vessel_net, "tegda", check_statistics=on, views=1, min_size=0).adapt(image) for on in (False, True)
    )
    assert dice(unchecked.mask > 0, truth) < 0.5 < 0.8 < dice(checked.mask > 0, truth)
    assert "stored statistics" in checked.notes[0]
    dim = adapter(vessel_net, "tegda").adapt(IMAGE // 3)
    assert dice(dim.mask > 0, TRUTH) > 0.7
    assert dim.chosen_settings["test_statistics"] > 0


def test_a_stated_share_of_statistics_is_obeyed(vessel_net):
    stated = adapter(vessel_net, "tegda", test_statistics=0.2)
    assert stated.adapt(IMAGE // 3).steps[-1]._learned.policy.test_share == 0.2
    assert SettingsFile(method="tegda", settings={"test_statistics": 0.2}).resolved() == stated.settings
    both = stated.settings.changed(check_statistics=True)
    assert SettingsFile.from_nearest_preset("tegda", both).resolved() == both


@pytest.mark.parametrize("method", ["topotta", "tegda"])
def test_learning_is_slow_where_the_model_suits_the_image_and_full_under_a_shift(vessel_net, method):
    once = {"learning_rate": 0.001} | ({"stage2_iterations": 1, "relative_steps": False} if method == "topotta" else {})
    assert longest_step(adapter(vessel_net, method, **once).adapt(FAMILIAR)) == pytest.approx(3e-5, rel=0.01)
    assert longest_step(adapter(vessel_net, method, **once).adapt(FAMILIAR // 3)) == pytest.approx(1e-3, rel=0.01)
    unpaced = adapter(vessel_net, method, follow_shift=False, **once)
    assert longest_step(unpaced.adapt(FAMILIAR)) == pytest.approx(1e-3, rel=0.01)


def test_a_familiar_image_is_taught_an_even_label_and_is_never_turned(vessel_net):
    def probability(image, **settings):
        return adapter(vessel_net, "tegda", guard=False, **settings).adapt(image).probability

    def are_alike(image, **other):
        return np.array_equal(probability(image, label_threshold=0.05), probability(image, **other))

    assert are_alike(FAMILIAR, label_threshold=0.5)
    assert not are_alike(FAMILIAR // 3, label_threshold=0.5)
    # Without turns there are only four symmetries.
    assert are_alike(FAMILIAR, label_threshold=0.05, views=8)
    assert not are_alike(FAMILIAR // 3, label_threshold=0.05, views=8)


def test_without_batch_norm_the_mirror_sets_the_pace():
    net = trained(tiny_unet(norm="InstanceNorm"), lambda seed: vessels((48, 48), seed, lines=1))
    noisy = (FAMILIAR + np.random.default_rng(0).normal(0, 90, FAMILIAR.shape)).clip(0, 255).astype(np.uint8)
    familiar, strange = (longest_step(adapter(net, "tegda").adapt(image)) for image in (FAMILIAR, noisy))
    assert strange > 2 * familiar


def test_a_network_that_is_lost_in_the_mirror_is_judged_on_a_nudged_image():
    """It marks the upper edge of a line, and so the lower one in the mirror."""
    net = nn.Sequential(nn.Conv2d(1, 1, 3, padding=1), nn.Conv2d(1, 1, 1)).eval()
    net[0].weight.data[0, 0] = torch.tensor([[-10.0], [0], [10]])
    net[0].bias.data.fill_(-10), net[1].weight.data.fill_(1), net[1].bias.data.zero_()
    image = np.pad(np.ones((6, 16), np.float32), 12)
    result = adapter(net, "tegda", learning_rate=0.001, min_size=0).adapt(image)
    assert longest_step(result) == pytest.approx(3e-5, rel=0.05)
    assert result.mask.any()
    np.testing.assert_array_equal(result.mask, result.steps[0].mask)
