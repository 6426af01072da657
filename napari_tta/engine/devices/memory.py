"""How much of an image one pass may take, and giving memory back afterwards."""

import ctypes
import gc
import math
import platform
from contextlib import suppress

import psutil
import torch

from napari_tta.engine import tuning
from napari_tta.models.runtime.network import Network


def fitting_tile(network: Network, largest_scale: float) -> int:
    """The side of the largest square or cube that can be learned from, when seen at that scale."""
    device, dimensions = network.hardware.device, network.card.dimensions
    if device.type == "cuda":
        free, budget = torch.cuda.mem_get_info(device)
        free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        budget //= 2
    else:
        free, budget = psutil.virtual_memory().available, tuning.PASS_MAX_HOST_BYTES
    # In halves, so that the usual changes in free memory do not change the tiles, and with them the mask.
    budget >>= max(0, math.ceil(math.log2(budget / (tuning.PASS_MAX_FREE_SHARE * max(free, 1)))))
    per_pixel = network.anatomy.values_per_pixel * tuning.BACKWARD_MEMORY_FACTOR
    if device.type == "cpu":
        per_pixel *= 2 if network.hardware.bfloat16 else 4
    else:  # A GPU's autocast keeps many maps in float32, and its convolutions take scratch space.
        per_pixel *= 4 * tuning.GPU_SCRATCH_FACTOR
        budget = max(budget // 4, budget - tuning.WEIGHT_COPIES * network.source_weights.nbytes)
    per_pixel += 4 * tuning.CLASS_MAP_COPIES * (network.card.classes - 2)
    return min(4096, int((budget / per_pixel) ** (1 / dimensions) / largest_scale))


def release_memory() -> None:
    """torch's allocator and glibc's both keep what was freed, which after a run is gigabytes."""
    gc.collect()
    with suppress(RuntimeError):  # A GPU that has failed cannot be asked.
        torch.cuda.empty_cache()
        if torch.backends.mps.is_available():
            torch.mps.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
