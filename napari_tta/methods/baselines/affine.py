"""The scales and shifts of all norm layers as one vector, which is all that several methods train."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from napari_tta.errors import TTAError
from napari_tta.methods.base import Batch, Rewiring, UpdateResult, unchanged
from napari_tta.methods.baselines.norms import per_channel
from napari_tta.models.runtime.network import Network

_NEUTRAL = {"weight": 1.0, "bias": 0.0}


class Affine:
    """The scales and shifts of a network's norm layers, as one flat vector that can be learned.

    A layer without them, such as MONAI's instance norm, is given a scale of 1 and a shift of 0.
    """

    @torch.inference_mode(False)  # Or else the vector could never be learned.
    def __init__(self, network: Network) -> None:
        self._network, anatomy, weights = network, network.anatomy, network.source_weights
        layers = anatomy.batch_norms + anatomy.sample_norms
        if not layers:
            raise TTAError("This method cannot run on a network without batch, instance or group norm layers.")
        own = network.named(weights)
        identity = {
            f"{name}.{part}": weights.new_full([_channels(network.layer(name))], neutral)
            for name in layers
            for part, neutral in _NEUTRAL.items()
        }
        self._parts = {key: own.get(key, neutral) for key, neutral in identity.items()}
        self.source = torch.cat(list(self._parts.values()))
        self._added = [key for key in self._parts if key not in own]
        self._starts = {key: int(own[key].storage_offset()) for key in self._parts if key in own}

    def notes(self) -> list[str]:
        return ["Norm layers without a scale and a shift are given them."] if self._added else []

    def named(self, values: Tensor) -> dict[str, Tensor]:
        """Views of the vector, by the names of parameters."""
        return dict(zip(self._parts, values.split([len(part) for part in self._parts.values()]), strict=True))

    def outcome(self, values: Tensor, loss: Tensor | None = None) -> UpdateResult:
        """The network with these scales and shifts."""
        parts, weights = self.named(values), self._network.source_weights
        if self._starts:
            places = torch.cat([start + torch.arange(len(parts[key])) for key, start in self._starts.items()])
            weights = weights.index_copy(0, places.to(weights.device), torch.cat([parts[key] for key in self._starts]))
        return UpdateResult(weights, self._rewiring(parts), None if loss is None else loss.detach())

    def logits(self, values: Tensor, batch: Batch) -> Tensor:
        """With the test statistics."""
        model, untracked = self.outcome(values), self.outcome(values.detach())
        statistics = batch.statistics(untracked.weights, untracked.rewiring)
        return self._network.logits(batch.images, model.weights, statistics, model.rewiring(batch.extents))

    def _rewiring(self, parts: dict[str, Tensor]) -> Rewiring:
        added = {key: parts[key] for key in self._added}
        patch = {
            name: partial(_scale_and_shift, added.get(f"{name}.weight"), added.get(f"{name}.bias"))
            for name in {key.rpartition(".")[0] for key in added}
        }
        return (lambda extents: patch) if patch else unchanged


def _channels(layer: Any) -> int:
    return getattr(layer, "num_channels", None) or layer.num_features


def _scale_and_shift(
    scale: Tensor | None, shift: Tensor | None, layer: Any, forward: Callable[[Tensor], Tensor], features: Tensor
) -> Tensor:
    output = forward(features)
    scaled = output if scale is None else output * per_channel(scale, output)
    return (scaled if shift is None else scaled + per_channel(shift, output)).to(output.dtype)
