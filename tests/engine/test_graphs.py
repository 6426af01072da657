"""Captured updates: on the CPU under a CUDA graph's rules, and on CUDA where there is one."""

import numpy as np
import pytest
import torch

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from napari_tta.engine.devices.graphs import Replayer, cuda_capture
from tests.engine.tape import Recorder
from tests.engine.test_adapter import BREAKS, adapter
from tests.samples import TinyUNet, vessels

CASES = [("topotta", "paper"), ("topotta", "default"), ("tegda", "paper"), ("tegda", "default")]


def recorded(net, method="topotta", **settings):
    one, recorder = adapter(net, method, **settings), Recorder()
    one.replayer = Replayer(recorder)
    return one, recorder


def images(count, shape=(48, 48)):
    return [vessels(shape, seed, lines=1)[0] for seed in range(count)]


@pytest.mark.parametrize(("method", "preset"), CASES)
@pytest.mark.parametrize(("net", "shape"), [("vessel_net", (48, 48)), ("vessel_net_3d", (8, 24, 24))])
def test_an_iteration_has_fixed_shapes_never_waits_and_replays_as_it_runs(request, net, shape, method, preset, caplog):
    net, settings = request.getfixturevalue(net), BREAKS if method == "topotta" else {"iterations": 2}
    (replayed, recorder), eager = (
        recorded(net, method, preset=preset, **settings),
        adapter(net, method, preset=preset, **settings),
    )
    for image in images(8 if method == "tegda" else 5, shape):
        np.testing.assert_allclose(replayed.adapt(image).probability, eager.adapt(image).probability, atol=2e-3)
    assert not recorder.errors
    assert recorder.replays > recorder.captures > 0
    assert not caplog.records


def test_a_slider_changes_a_graphs_numbers_without_a_new_capture(vessel_net):
    one, recorder = recorded(vessel_net, **BREAKS)
    for image in images(4):
        one.adapt(image)
    captures, change = recorder.captures, {"learning_rate": 0.004, "break_weight": 30, "router_rate": 0.05, "seed": 4}
    one.settings = one.settings.changed(**change)
    expected = adapter(vessel_net, **BREAKS, **change).adapt(image).probability
    np.testing.assert_allclose(list(one.redo())[-1].probability, expected, atol=2e-3)
    assert recorder.captures == captures


def test_scans_of_nearly_the_same_proportions_share_their_graphs(vessel_net):
    one, recorder = recorded(vessel_net, "tegda", iterations=1)
    for index, image in enumerate(images(5)):
        one.adapt(image, spacing=(0.7 + index, (0.7 + index) * (1 + index / 1000)))
    assert recorder.captures == one.replayer.outcomes["captured"] == 1 and one.replayer.outcomes["replayed"] > 1


class Prepares(TinyUNet):
    def __init__(self, prepare):
        super().__init__()
        self.prepare = prepare

    def forward(self, x):
        return super().forward(self.prepare(x))


@pytest.mark.parametrize(
    "prepare",
    [
        lambda x: x / x.max().item(),
        lambda x: x - x[x > 0].mean(),
        lambda x: x - torch.tensor([0.5], device=x.device),
        lambda x: x.to("meta").shape and x,
    ],
    ids=["reads a value", "selects by value", "makes a constant", "moves data"],
)
def test_a_network_that_cannot_be_captured_runs_eagerly_and_no_capture_is_begun(prepare):
    net = Prepares(prepare).eval()
    (one, recorder), eager = recorded(net), adapter(net)
    for image in images(3):
        np.testing.assert_allclose(one.adapt(image).probability, eager.adapt(image).probability, atol=1e-4)
    assert not recorder.errors and not recorder.captures


def test_a_graph_that_replays_wrongly_is_never_trusted(vessel_net, caplog):
    one, eager = adapter(vessel_net, "tegda"), adapter(vessel_net, "tegda")
    one.replayer = Replayer(lambda function: (function(), lambda: None))
    for index, image in enumerate(images(5)):
        image = image if index % 2 else np.random.default_rng(index).random(image.shape)
        np.testing.assert_allclose(one.adapt(image).probability, eager.adapt(image).probability, atol=1e-4)
    assert "differs from the eager one" in caplog.text


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize(("method", "preset"), CASES)
def test_cuda_with_graphs_gives_the_masks_of_cuda_without_and_of_the_cpu(vessel_net, method, preset, caplog):
    caplog.set_level("INFO", "napari_tta")
    model = tta.load_model(vessel_net)
    graphs, eager, cpu = (tta.Adapter(model, method, preset=preset, device=name) for name in ("cuda", "cuda", "cpu"))
    graphs.replayer = Replayer(cuda_capture(graphs.hardware.device))
    for image in images(8, (96, 96)):
        mask = graphs.adapt(image).mask > 0
        assert dice(mask, eager.adapt(image).mask > 0) >= 0.995
        assert dice(mask, cpu.adapt(image).mask > 0) >= 0.97
    assert not caplog.records
