"""A GPU's rules on the CPU: its tensors do not mix with the host's, and are no arrays."""

from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("cpu", 1)
_MAY_MIX = (Tensor.copy_, Tensor.to, Tensor.data.__set__, torch._has_compatible_shallow_copy_type)
_storages = WeakSet()  # Of all tests, since the engine keeps constants on a device.


class SecondDevice(TorchFunctionMode):
    """torch takes `DEVICE` for the one CPU. Within this mode, the memory that was sent there is kept apart."""

    def holds(self, tensor):
        return tensor.untyped_storage() in _storages

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        leaves = tree_leaves((arguments, keywords))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        is_there = any(map(self.holds, tensors))
        if is_there and function == Tensor.device.__get__:
            return DEVICE
        if is_there and function == Tensor.is_cpu.__get__:
            return False
        if is_there and function in (Tensor.numpy, Tensor.__array__) and not keywords.get("force"):
            raise TypeError("A tensor on the device is no array.")
        is_indexed = function in (Tensor.__getitem__, Tensor.__setitem__) and self.holds(arguments[0])
        is_here = any(tensor.ndim and not self.holds(tensor) for tensor in tensors)
        if is_there and is_here and not is_indexed and function not in _MAY_MIX:
            raise RuntimeError(f"{function.__name__} got tensors of the host and of the device.")

        result = function(*arguments, **keywords)
        goes_there = self._destination(function, leaves, keywords.get("device"), is_there)
        if function in (Tensor.to, Tensor.cpu, Tensor.type_as) and goes_there != self.holds(arguments[0]):
            result = result.clone()
        return tree_map_only(Tensor, self._keep, result) if goes_there else result

    def _destination(self, function, leaves, named, is_there):
        """Whether the result is on the device."""
        if function is Tensor.to and named is None:
            named = next((leaf for leaf in leaves if isinstance(leaf, torch.device | str)), None)
        if named is not None:
            return torch.device(named) == DEVICE
        if function in _MAY_MIX:
            tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
            return self.holds(tensors[-1 if function is Tensor.to else 0])
        return is_there and function is not Tensor.cpu

    def _keep(self, tensor):
        _storages.add(tensor.untyped_storage())
        return tensor
