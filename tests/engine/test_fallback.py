"""A GPU that fails in mid-run, imitated by the second device."""

import numpy as np
import pytest
import torch

import napari_tta as tta
from napari_tta.errors import Stopped
from napari_tta.methods.catalogue import METHODS
from napari_tta.models.runtime.hardware import CPU
from tests.engine.second_device import DEVICE, SecondDevice
from tests.samples import vessels

IMAGE = vessels((48, 48), lines=1)[0] // 2
SHORT = {"stage1_iterations": 1, "stage2_iterations": 2, "views": 1}


class FailingDevice(SecondDevice):
    """Once it has failed it runs no convolution or, if it is `lost`, nothing at all, as CUDA after a bad access."""

    has_failed = False

    def __init__(self, lost):
        super().__init__()
        self.lost = lost

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        is_there = any(torch.is_tensor(one) and self.holds(one) for one in arguments)
        if (
            self.has_failed
            and is_there
            and (function is torch.conv2d or (self.lost and function.__name__ != "__get__"))
        ):
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return super().__torch_function__(function, types, arguments, keywords)


def adapter(model, device, method="topotta", **settings):
    return tta.Adapter(model, method, device=device, precision="float32", **settings)


@pytest.mark.parametrize(("done", "lost"), [(None, True), (0, False), (2, False), (2, True), (3, True)])
def test_the_finished_steps_stay_and_the_run_ends_on_the_cpu(vessel_net, done, lost):
    model = tta.load_model(vessel_net, size="native")
    expected = adapter(model, "cpu", **SHORT).adapt(IMAGE)
    with FailingDevice(lost) as device:
        one = adapter(model, DEVICE, **SHORT)
        device.has_failed = done is None
        run = one.start(IMAGE)
        for _ in range(done or 0):
            run.advance()
        finished, device.has_failed = list(run.steps), True
        assert run.finish().steps[: len(finished)] == finished
        for step, other in zip(run.steps, expected.steps, strict=True):
            np.testing.assert_allclose(step.probability, other.probability, atol=1e-5)
            assert (step.loss or 0) == pytest.approx(other.loss or 0, rel=1e-4)
        assert one.hardware.device == CPU and "illegal memory access" in " ".join(run.notes)
        one.settings = one.settings.changed(stage2_iterations=1)
        np.testing.assert_allclose(one.redo().finish().probability, expected.steps[2].probability, atol=1e-5)
        np.testing.assert_allclose(one.adapt(IMAGE).probability, expected.steps[2].probability, atol=1e-5)


@pytest.mark.parametrize(
    "method", [name for name, entry in METHODS.items() if "continual" in entry.settings.model_fields]
)
def test_a_continual_stream_keeps_what_it_has_learned(vessel_net, method):
    model = tta.load_model(vessel_net, size="native", normalize="dtype")
    settings = {"continual": True, "preset": "paper"} | (SHORT if method == "topotta" else {})
    expected = adapter(model, "cpu", method, **settings)
    with FailingDevice(lost=False) as device:
        one = adapter(model, DEVICE, method, **settings)
        for image in (IMAGE, IMAGE.T):
            np.testing.assert_allclose(one.adapt(image).probability, expected.adapt(image).probability, atol=1e-5)
            device.has_failed = True
    assert one.hardware.device == CPU


def test_a_stop_is_no_failure_and_still_works_after_one(vessel_net):
    def stop():
        raise Stopped

    with FailingDevice(lost=True) as device:
        one = adapter(tta.load_model(vessel_net, size="native", normalize="dtype"), DEVICE, **SHORT)
        one.network.before_pass = stop
        with pytest.raises(Stopped):
            one.adapt(IMAGE)
        assert one.hardware.device == DEVICE
        device.has_failed = True
        with pytest.raises(Stopped):
            one.adapt(IMAGE)
