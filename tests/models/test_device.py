import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import napari_tta as tta
from napari_tta.errors import OutOfMemory, TTAError, explained
from napari_tta.models.runtime.device import choose_hardware, usable_devices
from napari_tta.models.runtime.device_check import errors_against_cpu, fault_of
from napari_tta.models.runtime.hardware import CPU, Hardware
from napari_tta.models.tuning import DEVICE_MAX_ERRORS
from tests.command import napari_tta
from tests.engine.second_device import DEVICE
from tests.engine.tape import Recorder
from tests.samples import vessels


@pytest.mark.parametrize("shape", [(2, 6, 6), (6, 1, 6), (6, 6, 6)])
@pytest.mark.parametrize("stride", [1, 2])
def test_bfloat16_gradients_are_right_on_maps_narrower_than_the_kernel(shape, stride):
    torch.manual_seed(0)
    hardware, conv = choose_hardware("cpu", "bfloat16"), nn.Conv3d(64, 64, 3, stride, 1)
    x, prepared = torch.randn(2, 64, *shape).contiguous(memory_format=torch.channels_last_3d), hardware.prepare(conv)
    with hardware.autocast():
        prepared(x).float().square().sum().backward()
    conv(x).square().sum().backward()
    assert (prepared.weight.grad - conv.weight.grad).norm() < 0.02 * conv.weight.grad.norm()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is CUDA")
def test_asking_for_absent_cuda_says_why():
    with pytest.raises(TTAError, match=r"CUDA is not available: .*PyTorch"):
        choose_hardware("cuda")


@pytest.fixture
def faulty(monkeypatch):
    """Lets `change(output)` spoil each convolution's output on the second device, in the given precisions."""
    fault_of.cache_clear()

    def spoil(change, precisions=("float32", "bfloat16")):
        def prepare(hardware, module, plain=Hardware.prepare):
            copy = plain(hardware, module)
            if hardware.device == DEVICE and hardware.precision in precisions:
                copy.fine[0].register_forward_hook(lambda layer, inputs, output: change(output))
            return copy

        monkeypatch.setattr(Hardware, "prepare", prepare)

    yield spoil
    fault_of.cache_clear()


def without_kernels(output):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore lines.")


@pytest.mark.parametrize("dimensions", [2, 3])
def test_sound_hardware_passes_with_room_to_spare(dimensions):
    state = torch.get_rng_state()
    with torch.inference_mode():
        errors = errors_against_cpu(choose_hardware("cpu", "bfloat16"), dimensions)
    assert errors["gradient"] > 0 and torch.equal(torch.get_rng_state(), state)
    assert all(errors[name] < limit / 3 for name, limit in DEVICE_MAX_ERRORS["bfloat16"].items())
    hardware = choose_hardware(str(DEVICE), "bfloat16", dimensions)
    assert (hardware.device, hardware.bfloat16, hardware.notes) == (DEVICE, True, ())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (without_kernels, r"no kernel image.*not built for that GPU: install"),
        (lambda output: output.flip(-1), "its output differs"),
        (lambda output: output * torch.nan, "its output differs"),
        (lambda output: output + (output - output.detach()), "its gradient differs from the CPU's by 100%"),
    ],
)
def test_a_device_that_fails_its_check_gives_way_to_the_cpu(faulty, change, cause):
    faulty(change)
    hardware = choose_hardware(str(DEVICE), "bfloat16")
    assert hardware.device == CPU and re.search(cause, hardware.describe()) and "on the CPU" in hardware.notes[0]


def test_a_device_that_is_wrong_only_in_bfloat16_goes_on_in_float32(faulty):
    faulty(torch.neg, ["bfloat16"])
    hardware = choose_hardware(str(DEVICE), "bfloat16")
    assert (hardware.device, hardware.bfloat16) == (DEVICE, False) and "goes on in float32" in hardware.notes[0]


def test_only_usable_devices_are_listed(faulty, monkeypatch):
    monkeypatch.setattr("napari_tta.models.runtime.device.present_devices", lambda: [str(DEVICE), "cpu"])
    assert list(usable_devices().labels) == [str(DEVICE), "cpu"]
    fault_of.cache_clear()
    faulty(without_kernels)
    assert list(usable_devices().labels) == ["cpu"] and "not built for that GPU" in usable_devices().advice


@pytest.mark.parametrize(
    ("built", "driver", "advice"),
    [(False, True, "pip install torch --index-url"), (True, True, "install a driver"), (False, False, "without it.$")],
)
def test_a_gpu_that_torch_does_not_see_gets_advice(monkeypatch, built, driver, advice):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr("shutil.which", lambda name: name if driver else None)
    assert re.search(advice, usable_devices().advice)


@pytest.mark.parametrize(
    ("message", "is_memory"),
    [
        ("could not create a primitive", True),
        ("could not create a primitive descriptor for a convolution forward propagation primitive", False),
        ("DefaultCPUAllocator: not enough memory: you tried to allocate 9663676416 bytes.", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("Invalid buffer size: 20.25 GB", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_each_librarys_way_of_running_out_of_memory_is_known(message, is_memory):
    with pytest.raises(TTAError) as caught, explained("It failed"):
        raise RuntimeError(message)
    assert isinstance(caught.value, OutOfMemory) == is_memory


class StridedKernels(TorchDispatchMode):
    """Lists the convolutions and batch norms, forward and backward, by whether all their tensors are contiguous."""

    def __init__(self):
        super().__init__()
        self.calls = {True: set(), False: set()}

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if re.search("convolution|batch_norm", str(function)):
            self.calls[all(one.is_contiguous() for one in arguments if torch.is_tensor(one))].add(str(function))
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("method", ["topotta", "tegda"])
def test_mps_gets_only_contiguous_maps_and_gives_the_same_result(vessel_net, method, monkeypatch):
    def probability():
        adapter = tta.Adapter(model, method, preset="paper", device="cpu", precision="float32")
        return adapter.adapt(vessels((48, 48), lines=1)[0]).probability

    model = tta.load_model(vessel_net, size="native", normalize="dtype")
    expected = probability()
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    monkeypatch.setattr(Hardware, "layout", lambda *_: torch.contiguous_format)
    with StridedKernels() as kernels:
        np.testing.assert_allclose(probability(), expected, atol=2e-3)
    assert "aten.convolution_backward.default" in kernels.calls[True] and not kernels.calls[False]


def test_the_report_checks_times_and_compares_graphs(monkeypatch, vessel_net):
    monkeypatch.setattr("napari_tta.engine.device_report._capture_on", lambda hardware: Recorder())
    monkeypatch.setattr(
        "napari_tta.engine.device_report.load_model",
        lambda *_, **card: tta.load_model(vessel_net, normalize="dtype", **card),
    )
    result = napari_tta("devices", "--device", DEVICE, "--images", 3, "--side", 32)
    assert result.code == 0 and "FAILED" not in result.out, result.out
    for words in ("Check, 3D, float32: passed", "first image", "Dice with the CPU's mask", "'replayed'"):
        assert words in result.out
    assert "There is no device 'gpu'" in napari_tta("devices", "--device", "gpu").err
