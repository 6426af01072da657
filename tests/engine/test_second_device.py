"""Nothing mixes the host's tensors with the device's: on CUDA where there is one, or else under a GPU's rules."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from napari_tta.engine import export
from napari_tta.engine.devices.fallback import DeviceFallback
from napari_tta.methods.catalogue import METHODS
from tests.engine.second_device import DEVICE, SecondDevice
from tests.engine.test_adapter import BEYOND_ROUNDING, BREAKS
from tests.models.test_architectures import TRAINABLE, built
from tests.samples import organs, vessels

OURS = ["topotta", "tegda"]
INPUTS = {
    "plane": ("vessel_net", vessels((48, 48), lines=1)[0] // 2, {}),
    "tiles": ("vessel_net", vessels((96, 96))[0] // 2, {"tile": 64}),
    "stack": ("organ_net", organs()[0], {"batch_size": 4}),
    "volume": ("vessel_net_3d", vessels((8, 24, 24), lines=1)[0], {}),
}


@pytest.fixture(autouse=True)
def without_fallback(monkeypatch):
    """A breach of the rules must fail the test, and not move the run to the CPU."""
    monkeypatch.setattr(DeviceFallback, "recovers_from", lambda *_: False)


def last_step(model, method, image, device, **settings):
    """Of a second image, which has a state to continue from."""
    adapter = tta.Adapter(model, method, device=device, precision="float32", dropout_passes=1, **settings)
    adapter.adapt(image)
    return adapter.adapt(image).steps[-1]


def outputs_of(step, folder):
    """Everything that can be asked of a step, as arrays by name."""
    export.save_checkpoint(step, folder / "adapted.safetensors")
    names = "mask", "probability", "heat_map", "change", "hard_image", "quality", "slice_quality", "loss"
    outputs = {name: getattr(step, name) for name in names} | step.estimates | load_file(folder / "adapted.safetensors")
    outputs |= {"source": (step.source or step).probability, "pseudo_label": step.pseudo_label}
    if step.pseudo_breaks:
        outputs["breaks"] = [(*one.window.flat, *one.donor.flat, one.bridged) for one in step.pseudo_breaks]
        outputs["close_up"] = [(one.picture, one.prediction) for one in step.close_up(0)]
    return {name: np.asarray(value, float) for name, value in outputs.items() if value is not None}


def on_device_and_cpu(model, method, image, folder, **settings):
    """The outputs of both, once those that must be equal have been compared."""
    rules, device = (nullcontext(), "cuda") if torch.cuda.is_available() else (SecondDevice(), DEVICE)
    with rules:
        step = last_step(model, method, image, device, **settings)
        assert not step._learned.last.weights.is_cpu
        there = outputs_of(step, folder)
    here = outputs_of(last_step(model, method, image, "cpu", **settings), folder)
    if device == "cuda":
        # CUDA draws other random numbers and rounds otherwise, so only the source model's output is nearly the same.
        np.testing.assert_allclose(there["source"], here["source"], atol=0.02)
    else:
        assert there.keys() == here.keys()
        for name, expected in here.items():
            np.testing.assert_allclose(there[name], expected, rtol=1e-5, atol=1e-5, err_msg=name, strict=True)
    return there, here


def test_the_rules_refuse_what_a_gpu_refuses():
    with SecondDevice():
        here, there = torch.ones(2), torch.ones(2).to(DEVICE)
        assert (there * here.sum())[torch.tensor([0])].device == torch.zeros(1, device=DEVICE).device == DEVICE
        assert (there.cpu() + here).numpy().tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="of the host and of the device"):
            there + here
        with pytest.raises(TypeError, match="no array"):
            np.asarray(there)


@pytest.mark.parametrize(
    ("method", "preset", "kind"),
    [(method, "paper", kind) for method in METHODS for kind in ("plane", "volume")]
    + [(method, "default", kind) for method in OURS for kind in INPUTS],
)
def test_every_method_gives_the_outputs_of_the_cpu(request, method, preset, kind, tmp_path):
    net, image, settings = INPUTS[kind]
    model, settings = (
        tta.load_model(request.getfixturevalue(net), size="native"),
        settings | (BREAKS if method == "topotta" else {}),
    )
    there, here = on_device_and_cpu(model, method, image, tmp_path, preset=preset, **settings)
    assert dice(there["mask"] > 0, here["mask"] > 0) > 0.95


@pytest.mark.parametrize(("name", "dimensions"), TRAINABLE)
def test_every_architecture_adapts_as_on_the_cpu(name, dimensions, tmp_path):
    image, once = vessels((32,) * dimensions, lines=1)[0], {"stage1_iterations": 1, "stage2_iterations": 1}
    model = tta.load_model(built(name, 2, dimensions), size="native", normalize="dtype")
    there, _ = on_device_and_cpu(model, "topotta", image, tmp_path, views=1, **once)
    assert np.abs(there["probability"] - there["source"]).max() > BEYOND_ROUNDING
