import pytest
import torch
from torch import nn

from napari_tta import TTAError
from napari_tta.models.runtime.device import choose_hardware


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
