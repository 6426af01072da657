import copy
import itertools

import numpy as np
import pytest
import torch

import napari_tta as tta
from napari_tta.analysis.overlap import dice, mean_dice
from napari_tta.engine import export
from napari_tta.engine.passes.quality import SharedDraws
from napari_tta.errors import Stopped
from napari_tta.methods.draws import Draws
from napari_tta.methods.tegda.settings import UPDATES
from tests.oracle.common import use_batch_statistics
from tests.oracle.tegda import PlainTEGDA, adic
from tests.samples import organs, tiny_unet, vessels

BREAKS = {"window": 10, "key_point_confidence": 0.8, "key_point_share": 0.02}
BEYOND_ROUNDING = 1e-5
"""A difference between probabilities that rounding in float32 does not explain."""


def adapter(net, method="topotta", **settings):
    return tta.Adapter(
        tta.load_model(net, size="native", normalize="dtype"), method, device="cpu", precision="float32", **settings
    )


def as_batch(image):
    return torch.from_numpy(image / np.float32(255)).view(-1, 1, *image.shape[-2:])


def count_passes(one):
    passes = []
    one.network.before_pass = lambda: passes.append(None)
    return passes


@pytest.mark.parametrize("method", ["source", "ptbn", "topotta", "tegda"])
def test_step_0_is_the_source_model_even_late_in_a_stream(vessel_net, method):
    stream, image = adapter(vessel_net, method, preset="paper"), vessels()[0]
    stream.adapt(vessels(seed=1)[0])
    expected = vessel_net(as_batch(image)).sigmoid()[0, 0].detach()
    np.testing.assert_allclose(stream.adapt(image).steps[0].probability, expected, atol=1e-5)


def test_ptbn_is_the_network_with_its_batch_norms_in_training_mode(organ_net):
    volume = organs()[0]
    expected = use_batch_statistics(copy.deepcopy(organ_net))(as_batch(volume)).softmax(1).detach().transpose(0, 1)
    np.testing.assert_allclose(adapter(organ_net, "ptbn").adapt(volume).probability, expected, atol=1e-5)


@pytest.mark.parametrize("method", ["ptbn", "topotta", "tegda"])
def test_adaptation_mends_a_dim_image_and_changes_nothing_of_the_users(vessel_net, method):
    image, truth = vessels()
    dim, weights = image // 3, copy.deepcopy(vessel_net.state_dict())
    random_state = torch.get_rng_state()
    with torch.inference_mode():
        result = adapter(vessel_net, method, preset="paper").adapt(dim)
    assert dice(result.steps[0].mask > 0, truth) < 0.5
    assert dice(result.mask > 0, truth) > 0.8
    np.testing.assert_array_equal(dim, image // 3)
    torch.testing.assert_close(vessel_net.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("method", ["topotta", "tegda"])
def test_a_3d_network_adapts(vessel_net_3d, method):
    volume, truth = vessels((9, 37, 30), lines=1)
    assert dice(adapter(vessel_net_3d, method, preset="paper").adapt(volume // 3).mask > 0, truth) > 0.8


@pytest.mark.parametrize(("dimensions", "dilation", "shape"), [(3, 1, (2, 24, 24)), (2, 3, (4, 24))])
def test_a_thin_image_is_padded_as_far_as_reflecting_convolutions_need(dimensions, dilation, shape):
    net = tiny_unet(dimensions=dimensions)
    net.deep.append(type(net.first)(12, 12, 3, padding=dilation, dilation=dilation, padding_mode="reflect"))
    image = vessels(shape, lines=1)[0]
    padded = np.pad(image, [(0, 2 * (dilation + 1) - shape[0])] + [(0, 0)] * (dimensions - 1), "edge")
    expected = net(torch.from_numpy(padded / np.float32(255))[None, None]).sigmoid()[0, 0, : shape[0]].detach()
    result = adapter(net).adapt(image, "ZYX"[-dimensions:])
    np.testing.assert_allclose(result.steps[0].probability, expected, atol=1e-5)
    assert result.mask.shape == shape


@pytest.mark.parametrize("method", ["topotta", "tegda"])
def test_the_seed_alone_decides_the_result(vessel_net, method):
    # TEGDA's draws only weigh its loss, and Adam's first step ignores that: they show after several large steps.
    eager = {"follow_shift": False} | ({"iterations": 6, "learning_rate": 0.01} if method == "tegda" else {})
    image, looked_at = vessels()[0], adapter(vessel_net, method, seed=1, **eager)
    for step in looked_at.steps(image):
        assert 0 < step.quality < 1
    with torch.random.fork_rng():
        torch.manual_seed(123)
        same, other = (adapter(vessel_net, method, seed=seed, **eager).adapt(image) for seed in (1, 2))
        np.testing.assert_array_equal(step.probability, same.probability)
        assert step.quality == same.quality
    assert np.abs(same.probability - other.probability).max() > BEYOND_ROUNDING
    assert same.steps[0].quality != other.steps[0].quality


@pytest.mark.parametrize("method", ["topotta", "tegda"])
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_only_a_continual_stream_remembers_and_reset_forgets(vessel_net, method, preset):
    stream, image = adapter(vessel_net, method, preset=preset), vessels()[0]
    first, second = stream.adapt(image).probability, stream.adapt(image).probability
    change = np.abs(first - second).max()
    assert change == 0 if preset == "default" else change > BEYOND_ROUNDING
    stream.reset()
    np.testing.assert_array_equal(stream.adapt(image).probability, first)


@pytest.mark.parametrize(
    ("change", "kept"),
    [({"threshold": 0.3}, 7), ({"stage2_iterations": 4}, 7), ({"window": 6}, 4), ({"regions": 2}, 1), ({"seed": 5}, 1)],
)
def test_running_again_equals_a_fresh_run_and_repeats_only_what_changed(vessel_net, change, kept):
    tuned, fresh = (adapter(vessel_net, preset="paper", **BREAKS) for _ in range(2))
    for stream in (tuned, fresh):
        stream.adapt(vessels(seed=1)[0])
    tuned.adapt(vessels()[0])
    tuned.settings = fresh.settings = tuned.settings.changed(**change)

    again = tuned.redo()

    assert len(again.steps) == kept
    expected = fresh.adapt(vessels()[0])
    np.testing.assert_array_equal(list(again)[-1].probability, expected.probability)
    np.testing.assert_array_equal(again.mask, expected.probability > tuned.settings.threshold)


@pytest.mark.parametrize("method", ["topotta", "tegda"])
def test_a_run_that_is_stopped_at_any_pass_goes_on_to_the_same_result(vessel_net, method):
    one, clock = adapter(vessel_net, method), itertools.count()
    stops = {1, 2, 7, 9, 12, 20}

    def maybe_stop():
        if next(clock) in stops:
            raise Stopped

    one.network.before_pass, run, stopped = maybe_stop, one.start(vessels()[0]), 0
    while not run.is_finished:
        try:
            run.advance()
        except Stopped:
            stopped += 1
    one.network.before_pass = lambda: None
    assert stopped >= 3
    np.testing.assert_array_equal(run.probability, adapter(vessel_net, method).adapt(vessels()[0]).probability)


def test_steps_are_lazy_and_cached(vessel_net):
    one = adapter(vessel_net, preset="paper")
    passes, steps = count_passes(one), one.steps(vessels()[0])
    source = next(steps)
    assert not passes
    assert source.mask.shape == source.probability.shape == (96, 96)
    assert len(passes) == 1
    *_, last = steps
    assert len(passes) == 1 + 3 + 3 * 5
    assert last.label == "Stage 2: pseudo-breaks, iteration 3"


def test_a_volume_is_adapted_in_near_equal_batches_as_the_oracle_does(organ_net):
    volume, one = organs((13, 48, 40))[0], adapter(organ_net, "tegda", preset="paper")
    plain, draws = PlainTEGDA(organ_net, "deep", one.settings), Draws((0, 0)).at(UPDATES.draw_key, 1).at
    expected = torch.cat([plain.update(batch, draws(i)) for i, batch in enumerate(as_batch(volume).split([7, 6]))])
    np.testing.assert_allclose(one.adapt(volume).probability, expected.transpose(0, 1), atol=2e-3)


def test_quality_is_the_papers_adic(organ_net):
    volume, one = organs()[0], adapter(organ_net, "ptbn", preset="paper")
    plain, x = PlainTEGDA(organ_net, "deep", adapter(organ_net, "tegda").settings), as_batch(volume)
    with torch.no_grad():
        dropped = torch.stack(
            [plain.dropout_pass(x, SharedDraws((0,)).at("quality", 0, "dropout", m)) for m in range(10)]
        )
        expected = np.mean([adic(p, dropped[:, i]) for i, p in enumerate(plain.student(x).softmax(1))])
    assert one.adapt(volume).quality == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("axes", ["XYZ", "YZX", "XZY"])
def test_the_order_of_axes_changes_nothing(organ_net, axes):
    (volume, classes), order = organs(), ["ZYX".index(axis) for axis in axes]
    expected = adapter(organ_net, "tegda").adapt(volume).mask
    assert mean_dice(expected, classes, 3) > 0.9
    np.testing.assert_array_equal(
        adapter(organ_net, "tegda").adapt(volume.transpose(order), axes).mask, expected.transpose(order)
    )


@pytest.mark.parametrize("shape", [(565, 584), (9, 155, 240), (3, 5), (2, 5, 33, 47)])
@pytest.mark.parametrize("size", ["native", 48])
def test_results_are_on_the_inputs_grid(organ_net, shape, size):
    image = np.random.default_rng(0).random(shape)
    one = tta.Adapter(tta.load_model(organ_net, size=size), "tegda", dropout_passes=1)
    step = one.adapt(image).steps[-1]
    assert step.mask.shape == step.heat_map.shape == step.change.shape == step.hard_image.shape == shape
    np.testing.assert_allclose(step.probability.sum(0), 1, atol=1e-5)


def test_overlays_say_what_they_claim(vessel_net):
    image, truth = vessels()
    model = tta.load_model(vessel_net, size=80)
    result = tta.Adapter(model, preset="paper", **BREAKS).adapt(image[:, :70] // 2)
    source, last = result.steps[0], result.steps[-1]
    np.testing.assert_array_equal(last.change, (last.mask > source.mask) + 2 * (last.mask < source.mask))
    assert np.isfinite(last.heat_map[last.mask > 0]).all()
    assert np.isnan(last.heat_map[~truth[:, :70]]).mean() > 0.5

    assert not result.steps[3].pseudo_breaks
    assert len(last.pseudo_breaks) > 3
    windows = np.zeros(last.mask.shape, bool)
    for found in last.pseudo_breaks:
        own, donor = (tuple(map(slice, *np.round(box + 0.5).astype(int))) for box in (found.window, found.donor))
        np.testing.assert_allclose(found.window[1] - found.window[0], [10 * 96 / 80, 10 * 70 / 80])
        assert truth[own].mean() > 0.15 > truth[donor].mean()
        windows[own] = True
    faded = result.steps[3].hard_image.astype(int) - last.hard_image
    assert faded[windows & truth[:, :70]].mean() > 30 * abs(faded[~windows]).mean()


def test_a_blank_image_is_empty_scores_nothing_and_does_not_touch_the_stream(vessel_net):
    stream = adapter(vessel_net, preset="paper")
    blank = stream.adapt(np.full((40, 40), 90, np.uint8))
    assert not blank.mask.any()
    assert blank.quality == 0
    expected = adapter(vessel_net, preset="paper").adapt(vessels()[0])
    np.testing.assert_array_equal(stream.adapt(vessels()[0]).probability, expected.probability)


def test_an_adapted_checkpoint_loads_again_and_starts_where_adaptation_ended(organ_checkpoint, tmp_path):
    volume = organs()[0] // 4 + np.arange(40, dtype=np.uint8)
    settings = {"precision": "float32", "views": 1, "test_statistics": 1, "follow_shift": False}
    result = tta.Adapter(tta.load_model(organ_checkpoint), "tegda", **settings).adapt(volume)
    assert "routers" not in export.save_checkpoint(result.steps[-1], tmp_path / "adapted.safetensors")
    again = tta.Adapter(tta.load_model(tmp_path / "adapted.safetensors"), "source", precision="float32").adapt(volume)
    np.testing.assert_allclose(again.probability, result.probability, atol=1e-3)
    assert not np.allclose(result.steps[0].probability, result.probability, atol=0.05)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda net: adapter(net, "tops"), "no method 'tops'"),
        (lambda net: adapter(net, rate=1), "no setting 'rate'"),
        (lambda net: adapter(net, regions=0), "regions should be greater than or equal to 1, not 0"),
        (lambda net: adapter(net, threshold=float("nan")), "threshold"),
        (lambda net: adapter(net, preset="best"), "no preset 'best'"),
        (lambda net: tta.Adapter(tta.load_model(net), device="tpu"), "no device 'tpu'"),
        (lambda net: tta.load_model(net, size=2), "size should be"),
        (lambda net: adapter(net).adapt(np.zeros((8, 8)), "ZYX"), "do not fit"),
        (lambda net: adapter(net).adapt(np.zeros((2, 8, 8)), "CYX"), "2 channels, but the model takes 1"),
        (lambda net: adapter(net).adapt(np.zeros(8)), "2 to 5 axes"),
        (lambda net: adapter(net).adapt(np.zeros((8, 8), complex)), "complex"),
        (lambda net: adapter(net).adapt("absent.png"), "no such file"),
        (lambda net: adapter(tiny_unet(dimensions=3)).adapt(np.zeros((8, 8))), "model is 3D"),
        (lambda net: adapter(tiny_unet(norm="InstanceNorm"), "ptbn"), "no batch norm"),
    ],
)
def test_bad_input_gets_one_sentence_that_names_the_cause(vessel_net, attempt, cause):
    with pytest.raises(tta.TTAError, match=cause) as caught:
        attempt(vessel_net)
    assert "\n" not in str(caught.value)
