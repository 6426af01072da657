import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from napari_tta import Adapter, load_model
from napari_tta.methods.draws import Draws
from napari_tta.methods.topotta.breaks import make_breaks, window_shape
from napari_tta.methods.topotta.method import TopoTTA
from napari_tta.methods.topotta.routers import routed_convolution
from napari_tta.methods.topotta.settings import BREAKS, ROUTERS, TopoTTASettings
from tests.methods.harness import assert_same_weights, batch_of, in_float64
from tests.oracle import topotta as oracle
from tests.samples import vessels


@settings(max_examples=120)
@given(
    kernel=st.sampled_from([(3, 3), (3, 3), (3, 3, 3), (1, 3, 3)]),
    sides=st.lists(st.integers(5, 19), min_size=3, max_size=3),
    regions=st.integers(1, 6),
    stride=st.integers(1, 2),
    dilation=st.integers(1, 2),
    padding=st.integers(0, 2),
    mode=st.sampled_from(["zeros", "reflect", "replicate", "circular"]),
    groups=st.integers(1, 2),
    width=st.sampled_from([1, 16]),
    batch=st.integers(1, 2),
    bias=st.booleans(),
    seed=st.integers(0, 99),
)
def test_folded_convolution_has_the_values_and_gradients_of_eq_11(
    kernel, sides, regions, stride, dilation, padding, mode, groups, width, batch, bias, seed
):
    torch.manual_seed(seed)
    kind = nn.Conv2d if len(kernel) == 2 else nn.Conv3d
    conv = kind(2 * groups, width * groups, kernel, stride, padding, dilation, groups, bias, mode).double()
    x = torch.randn(batch, 2 * groups, *sides[: len(kernel)], dtype=torch.float64, requires_grad=True)
    routers = torch.randn(regions ** len(kernel) * (np.prod(kernel) - 1), dtype=torch.float64, requires_grad=True)

    fast = routed_convolution(conv, x, routers, regions, ((0.0, 1.0),) * len(kernel))
    plain = oracle.topo_mdc(conv, x, routers, regions)

    torch.testing.assert_close(fast, plain, rtol=0, atol=1e-12)
    inputs, upstream = (x, routers, *conv.parameters()), torch.randn_like(plain)
    gradients = [torch.autograd.grad(output, inputs, upstream) for output in (fast, plain)]
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-10)


def test_a_tile_uses_the_routers_of_its_place_in_the_whole_image():
    torch.manual_seed(0)
    conv, x, routers = nn.Conv2d(2, 3, 3, padding=1), torch.randn(1, 2, 40, 60), torch.randn(16 * 8)
    tile = routed_convolution(conv, x[..., 8:24, 25:55], routers, 4, ((8 / 40, 24 / 40), (25 / 60, 55 / 60)))
    torch.testing.assert_close(tile[..., 1:-1, 1:-1], oracle.topo_mdc(conv, x, routers, 4)[..., 9:23, 26:54])


@given(
    shape=st.sampled_from([(40, 40), (33, 58), (9, 50), (7, 7), (12, 26, 21)]),
    window=st.integers(4, 11),
    share=st.sampled_from([0.002, 0.05]),
    cap=st.sampled_from([3, 128]),
    low=st.sampled_from([0.0, 0.3, 1.0]),
    seed=st.integers(0, 99),
)
def test_batched_pseudo_breaks_equal_those_made_one_at_a_time(shape, window, share, cap, low, seed):
    torch.manual_seed(seed)
    values = TopoTTASettings(window=window, key_point_share=share, max_key_points=cap, low_frequencies=low)
    images, lots = torch.rand(2, 3, *shape, dtype=torch.float64), torch.rand(2, *shape, dtype=torch.float64)
    lines = torch.from_numpy(np.stack([vessels(shape, seed + i, lines=1)[1] for i in range(2)]))
    foreground = 0.9 * lines + 0.1 * torch.rand(2, *shape, dtype=torch.float64)

    breaks, covered = make_breaks(images, foreground, lots, (1.0,) * len(shape), values)

    for i, valid in enumerate(breaks.valid):
        hard, inside, corners = oracle.pseudo_breaks(images[i], foreground[i], lots[i], values, breaks.shape)
        assert list(zip(breaks.windows[i, valid].tolist(), breaks.donors[i, valid].tolist(), strict=True)) == corners
        assert torch.equal(covered[i], inside)
        torch.testing.assert_close(breaks.hard_images[i], hard)


def test_windows_follow_the_voxel_spacing_and_are_clipped_to_the_volume():
    assert window_shape(30, (3.0, 1.0, 1.0), (60, 512, 20)) == (10, 30, 20)


@pytest.mark.parametrize(("net", "shape"), [("vessel_net", (64, 48)), ("vessel_net_3d", (8, 32, 24))])
def test_a_stream_of_images_equals_algorithm_1(request, net, shape):
    network, module = in_float64(request.getfixturevalue(net))
    values = TopoTTASettings.of("paper", window=8, key_point_confidence=0.8, key_point_share=0.02, teacher_momentum=0.9)
    method, plain = TopoTTA(network, values), oracle.PlainTopoTTA(module, ["first", "deep.0"], values)
    state, losses, breaks = None, [], 0
    for position in range(2):
        images = torch.from_numpy(vessels(shape, position, lines=1)[0] / 255)[None, None]
        batch, draws, state = batch_of(network, images), Draws((position,)).at, method.begin(state)
        for number, stage in enumerate((ROUTERS, BREAKS), start=1):
            for iteration in (1, 2, 3):
                state, outcome = method.update(state, batch, stage, draws(number, iteration))
                losses.append(outcome.loss.item())
                breaks += int(outcome.breaks.valid.sum()) if outcome.breaks else 0
        fast = network.logits(images, outcome.weights, batch.statistics(), outcome.rewiring(batch.extents))
        torch.testing.assert_close(fast.softmax(1), plain.adapt(images, draws), rtol=0, atol=1e-7)
        torch.testing.assert_close(state.routers.values, torch.cat(plain.routers), rtol=0, atol=1e-7)

    assert breaks > 5
    assert losses == pytest.approx(plain.losses, abs=1e-8)
    assert_same_weights(network, state.student.values, plain.student)
    assert_same_weights(network, state.teacher, plain.teacher)


def test_without_3x3_convolutions_stage_2_runs_alone_and_says_so():
    network = nn.Sequential(nn.Conv2d(1, 4, 5, padding=2), nn.ReLU(), nn.Conv2d(4, 1, 1))
    adapter = Adapter(load_model(network), "topotta", preset="paper")
    assert {step.label.partition(",")[0] for step in adapter.adapt(vessels()[0]).steps[1:]} == {BREAKS.title}
    assert "stage 2 runs alone" in adapter.notes[0]
