"""A bare network is fed as it was trained, and the result says what was chosen and whether it worked."""

import copy

import dask.array as da
import numpy as np
import pytest
import torch
from skimage.transform import rescale

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from napari_tta.batch.spec import AdapterSpec
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.io.files import read_image
from tests.batch import studies
from tests.engine.test_adapter import adapter, as_batch
from tests.samples import tiny_unet, trained, vessels

IMAGE, TRUTH = vessels(lines=2)
NOISE = np.random.default_rng(0).normal(100, 5, IMAGE.shape).astype(np.uint8)


def bare(net, method="ptbn", card=None, **settings):
    return tta.Adapter(tta.load_model(net, **card or {}), method, device="cpu", precision="float32", **settings)


def counting(one):
    passes = []
    one.network.before_pass = lambda: passes.append(None)
    return passes


def as_if_trained_on(net, gain, offset):
    """The same network for the input `gain * image + offset`, but at the image's edge."""
    net = copy.deepcopy(net)
    with torch.no_grad():
        net.first.weight /= gain
        net.first_norm.running_mean += offset * net.first.weight.sum(dim=(1, 2, 3))
        net.shortcut.weight /= gain
        net.shortcut.bias -= offset * net.shortcut.weight.sum(dim=(1, 2, 3))
    return net


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (255, 0), (4.4, -2.1), (2, -1)])
def test_the_training_range_is_found_from_the_first_batch_norm(vessel_net, gain, offset):
    net = as_if_trained_on(vessel_net, gain, offset)
    result = bare(net, "source", {"size": "native"}).adapt(IMAGE.astype(np.uint16) * 3 + 900)
    assert dice(result.mask > 0, TRUTH) > 0.85


@pytest.mark.parametrize("norm", ["BatchNorm", "InstanceNorm"])
def test_an_inverted_image_gives_the_same_mask_and_says_so(norm):
    one = bare(trained(tiny_unet(norm=norm), lambda seed: vessels((48, 48), seed, lines=1)), "source")
    plain, inverted = one.adapt(IMAGE), one.adapt(255 - IMAGE)
    assert dice(plain.mask > 0, TRUTH) > 0.8
    assert dice(plain.mask > 0, inverted.mask > 0) > 0.98
    assert ["inverted" in run.notes[0] for run in (plain, inverted)] == [False, True]


def test_an_image_of_a_higher_magnification_is_shrunk(vessel_net):
    large, truth = rescale(IMAGE, 4, preserve_range=True), TRUTH.repeat(4, axis=0).repeat(4, axis=1)
    result = bare(vessel_net).adapt(large)
    assert result.chosen_card["zoom"] < 0.75
    assert dice(result.mask > 0, truth) > 0.8


def test_a_3d_network_is_calibrated(vessel_net_3d):
    volume, truth = vessels((6, 32, 32), lines=1)
    assert dice(bare(vessel_net_3d).adapt(volume.astype(np.int16) - 500, "ZYX").mask > 0, truth) > 0.7


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (9, 7)])
def test_a_tiny_image_gets_a_mask_and_a_verdict(vessel_net, shape):
    result = bare(vessel_net).adapt(IMAGE[20 : 20 + shape[0], : shape[1]])
    assert result.mask.shape == shape
    assert result.verdict_reason.endswith(".")


@pytest.mark.parametrize(
    ("card", "chosen"),
    [
        ({"size": 48, "normalize": "minmax"}, set()),
        ({"normalize": "zscore"}, {"zoom"}),
        ({"mean": [0.5], "zoom": 0.5}, set()),
        ({"size": "native", "invert": False}, {"normalize", "mean", "std"}),
    ],
)
def test_only_what_is_left_open_is_chosen(vessel_net, card, chosen):
    assert bare(vessel_net, card=card).start(IMAGE).chosen_card.keys() == chosen


def test_paper_and_old_settings_feed_a_bare_network_as_released(vessel_net, tmp_path):
    expected = vessel_net(as_batch(IMAGE // 2)).sigmoid()[0, 0].detach()
    path = studies.save_model(vessel_net, tmp_path, size="auto", normalize="auto")
    old = AdapterSpec(str(path), SettingsFile(format_version=1, method="source"), trust=True, precision="float32")
    for one in (bare(vessel_net, "source", preset="paper"), old.load()):
        np.testing.assert_allclose(one.adapt(IMAGE // 2).probability, expected, atol=1e-5)


def test_pinned_choices_reproduce_the_mask_without_a_search(vessel_net):
    result = bare(vessel_net, check_statistics=True).adapt(255 - IMAGE)
    pinned = bare(vessel_net, card=result.chosen_card, **result.chosen_settings)
    passes = counting(pinned)
    np.testing.assert_array_equal(pinned.adapt(255 - IMAGE).probability, result.probability)
    assert len(passes) == 1


def test_a_region_and_a_rerun_reuse_the_choice_for_the_whole_image(vessel_net):
    one, region = bare(vessel_net), np.s_[:40, :40]
    whole, passes = one.adapt(255 - IMAGE), counting(one)
    one.settings = one.settings.changed(threshold=0.4)
    assert one.redo().chosen_card == one.redo(255 - IMAGE, region).chosen_card == whole.chosen_card
    assert not passes
    assert bare(vessel_net).start(da.from_array(255 - IMAGE, 32), region=region).chosen_card == whole.chosen_card
    one.settings = one.settings.changed(calibrate=False)
    assert (one.redo().chosen_card, one.redo().mask.shape) == ({}, (40, 40))


def test_a_border_of_zeros_stays_empty_also_in_an_inverted_image(vessel_net):
    result = bare(vessel_net, threshold=0.01).adapt(np.pad(1300 - IMAGE.astype(np.uint16), [(0, 0), (0, 20)]))
    assert dice(result.probability[:, :96] > 0.5, TRUTH) > 0.8
    assert (result.probability[:, 96:] > 0.01).any()
    assert not result.mask[:, 96:].any()


def test_a_study_chooses_once_and_an_unlike_image_for_itself(vessel_net):
    one = bare(vessel_net)
    shared = one.calibrate([IMAGE, vessels(seed=1, lines=2)[0], 255 - IMAGE])
    passes = counting(one)
    assert (shared.images, one.start(vessels(seed=2, lines=2)[0]).chosen_card, passes) == (2, shared.card, [])
    assert one.start(255 - IMAGE).chosen_card["invert"]
    stated = bare(vessel_net, card={"normalize": "minmax"})
    stated.study_calibration = shared
    assert stated.start(IMAGE).steps[0].card.normalize == "minmax"
    assert one.calibrate([IMAGE, 255 - IMAGE]) is None


def test_a_resumed_study_keeps_its_choice_and_its_settings_reproduce_it(vessel_net, tmp_path):
    checkpoint = studies.save_model(vessel_net, tmp_path, size="auto", normalize="auto")
    photos, out = studies.save_photos(tmp_path / "photos", 2), tmp_path / "out"
    studies.run(checkpoint, photos, out)
    first = SettingsFile.read(out / "settings.json")
    studies.run(checkpoint, studies.save_photos(photos, 2, first=2), out)
    assert SettingsFile.read(out / "settings.json").calibration == first.calibration is not None
    assert {(row["verdict"], "once for the study" in row["notes"]) for row in studies.summary(out)} == {("good", True)}
    again = AdapterSpec(str(checkpoint), first, trust=True).load().adapt(photos / "03.png")
    np.testing.assert_array_equal(again.mask > 0, read_image(out / "03_mask.png").data > 0)


def test_the_verdict_tells_a_sound_mask_from_junk_and_from_nothing(vessel_net):
    sound, junk = (adapter(vessel_net, "ptbn").adapt(image) for image in (IMAGE, NOISE))
    assert (sound.verdict, junk.verdict) == ("good", "failed")
    assert junk.mask.any()
    assert junk.notes[-1] == junk.verdict_reason
    assert "finds nothing" in adapter(vessel_net, "source").adapt(IMAGE // 8).verdict_reason
    blank = bare(vessel_net).adapt(NOISE)
    assert (blank.verdict, blank.mask.any(), "noise" in blank.verdict_reason) == ("check", False, True)
