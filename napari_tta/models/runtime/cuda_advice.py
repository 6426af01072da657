"""Why PyTorch cannot use an NVIDIA GPU, and what to install."""

import shutil

import torch

_PICKER = "https://pytorch.org/get-started/locally"
INSTALL_CUDA_BUILD = (
    "run `pip uninstall torch`, and then `pip install torch --index-url https://download.pytorch.org/whl/cu130` "
    f"or the command that {_PICKER} gives for your GPU"
)


def why_no_cuda() -> str:
    """As the end of a sentence. The driver's own program shows that there is a GPU which PyTorch does not see."""
    has_driver = shutil.which("nvidia-smi") is not None
    if not torch.backends.cuda.is_built():
        advice = f", though there is an NVIDIA GPU. To use it, {INSTALL_CUDA_BUILD}"
        return "this PyTorch was built without it" + advice * has_driver
    if has_driver:
        return (
            "PyTorch cannot use the NVIDIA GPU. Unless CUDA_VISIBLE_DEVICES hides it, install a driver for "
            f"CUDA {torch.version.cuda} or later, or a PyTorch for an older CUDA from {_PICKER}"
        )
    return "PyTorch found no NVIDIA GPU with a working driver. If you have one, install its driver from nvidia.com"


def advice_for(failure: str) -> list[str]:
    """A sentence, if the failure shows that this build of PyTorch has no kernels for the GPU."""
    if "no kernel image" not in failure:
        return []
    return [f"This PyTorch was not built for that GPU: install one that was, from {_PICKER}."]
