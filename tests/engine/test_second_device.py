"""Nothing mixes the host's tensors with the device's: on CUDA where there is one, or else under a GPU's rules."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from napari_tta.engine import export
from napari_tta.engine.student import close_up, pseudo_label
from napari_tta.methods.catalogue import METHODS
from tests.engine.second_device import DEVICE, SecondDevice
from tests.engine.test_adapter import BREAKS
from tests.models.test_architectures import TRAINABLE, built
from tests.samples import organs, vessels

OURS = ["topotta", "tegda"]
INPUTS = {
    "plane": ("vessel_net", vessels((48, 48), lines=1)[0] // 2, {}),
    "tiles": ("vessel_net", vessels((96, 96))[0] // 2, {"tile": 64}),
    "stack": ("organ_net", organs()[0], {"batch_size": 4}),
    "volume": ("vessel_net_3d", vessels((8, 24, 24), lines=1)[0], {}),
}


def last_step(model, method, image, device, **settings):
    """Of a second image, which has a state to continue from."""
    adapter = tta.Adapter(model, method, device=device, precision="float32", dropout_passes=1, **settings)
    adapter.adapt(image)
    return adapter.adapt(image).steps[-1]


def mask_on_device(model, method, image, folder, **settings):
    """Everything else that can be asked of the step is computed too."""
    rules, device = (nullcontext(), "cuda") if torch.cuda.is_available() else (SecondDevice(), DEVICE)
    with rules:
        step = last_step(model, method, image, device, **settings)
        assert not step.snapshot.last.weights.is_cpu
        assert step.heat_map.shape == step.change.shape == step.hard_image.shape == image.shape
        assert 0 <= step.quality <= 1 and step.slice_quality.size
        assert (label := pseudo_label(step)) is None or label.shape == image.shape
        assert not step.pseudo_breaks or len(close_up(step, 0)) == 3
        export.save_checkpoint(step, folder / "adapted.safetensors")
        return step.mask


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
def test_every_method_gives_the_mask_of_the_cpu(request, method, preset, kind, tmp_path):
    net, image, settings = INPUTS[kind]
    model, settings = tta.load_model(request.getfixturevalue(net)), settings | (BREAKS if method == "topotta" else {})
    mask = mask_on_device(model, method, image, tmp_path, preset=preset, **settings)
    assert dice(mask > 0, last_step(model, method, image, "cpu", preset=preset, **settings).mask > 0) > 0.95


@pytest.mark.parametrize(("name", "dimensions"), TRAINABLE)
def test_every_architecture_adapts(name, dimensions, tmp_path):
    image, once = vessels((32,) * dimensions, lines=1)[0], {"stage1_iterations": 1, "stage2_iterations": 1}
    model = tta.load_model(built(name, 2, dimensions))
    assert mask_on_device(model, "topotta", image, tmp_path, views=1, **once).shape == image.shape
