"""DIGA: Wang et al., "Dynamically Instance-Guided Adaptation", CVPR 2023.

The authors' code updates the stream's prototypes from the true mask. Here they come from confident predictions.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from napari_tta.errors import TTAError
from napari_tta.methods.base import Batch, Method, UpdateResult
from napari_tta.methods.baselines.norms import per_channel
from napari_tta.methods.baselines.probabilities import as_logits
from napari_tta.methods.baselines.settings import DIGASettings
from napari_tta.methods.draws import Draws
from napari_tta.methods.settings import Stage
from napari_tta.models.runtime.anatomy import CONVOLUTIONS
from napari_tta.preprocessing.resampling import interpolate

Prototypes = tuple[Tensor | None, ...]
"""The mean feature of each class, or None for one that was not seen."""


@dataclass(frozen=True)
class State:
    """DIGA's class prototypes from earlier images, and the sums that make this image's."""

    history: Prototypes
    """Of the images before this one."""
    sums: Tensor
    """Of the features of each class's confident pixels, over this image's batches so far."""
    counts: Tensor

    @property
    def image(self) -> Prototypes:
        return tuple(total / count if count else None for total, count in zip(self.sums, self.counts, strict=True))


class DIGA(Method[DIGASettings]):
    """No gradients: mixed statistics, and a second classifier that goes by the distance to class prototypes."""

    @cached_property
    def classifier(self) -> str:
        """The last convolution at the finest scale that turns features into class scores."""
        anatomy, kinds = self.network.anatomy, (*CONVOLUTIONS, nn.ConvTranspose2d, nn.ConvTranspose3d)
        heads = [
            (layer.in_channels > anatomy.outputs, math.prod(call.shape), call.end, name)
            for name, call in anatomy.calls.items()
            if call.channels == anatomy.outputs and isinstance(layer := self.network.layer(name), kinds)
        ]
        if not heads:
            raise TTAError("DIGA cannot run on this network, whose class scores do not come from a convolution.")
        return max(heads)[-1]

    def notes(self) -> list[str]:
        return [f"The prototypes are made of the input of the layer {self.classifier}.", *super().notes()]

    def begin(self, carried: State | None) -> State:
        classes = self.network.card.classes
        sums = self.network.source_weights.new_zeros(classes, 1)  # The first features give it its width.
        return State(self._history(carried) if carried else (None,) * classes, sums, sums.new_zeros(classes))

    @torch.no_grad()
    def update(self, state: State, batch: Batch, stage: Stage, draws: Draws) -> tuple[State, UpdateResult]:
        probabilities, features = self._see(batch)
        best = probabilities.amax(dim=1, keepdim=True)
        members = ((probabilities == best) & (best >= self.settings.confidence)).flatten(2).to(features.dtype)
        sums = torch.einsum("bcn,bfn->cf", members, features.flatten(2))
        state = State(state.history, state.sums + sums, state.counts + members.sum(dim=(0, 2)))
        return state, UpdateResult(self.network.source_weights, predict=partial(self._predict, state))

    def _history(self, state: State) -> Prototypes:
        """With the present image."""
        return tuple(
            new if old is None else old if new is None else new.lerp(old, self.settings.history_momentum)
            for old, new in zip(state.history, state.image, strict=True)
        )

    def _predict(self, state: State, batch: Batch) -> Tensor:
        plain, features = self._see(batch)
        by_image, by_history = (_classify(features, some, plain) for some in (state.image, self._history(state)))
        by_prototypes = by_image.lerp(by_history, self.settings.history_share)
        return as_logits(plain.lerp(by_prototypes, self.settings.prototype_share))

    def _see(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The probabilities, and the features that enter the classifier, both on the images' grid."""
        inputs: dict[str, Tensor] = {}

        def note(name: str, layer: nn.Module, forward: Any, maps: Tensor) -> Any:
            inputs[name] = maps
            return forward(maps)

        network, weights, shape = self.network, self.network.source_weights, batch.images.shape[2:]
        watch = {name: partial(note, name) for name in ("", self.classifier)}
        logits = network.logits(batch.images, weights, batch.statistics(weights), watch)
        # The whole network, named "", was given the images padded: in the middle of a patch, and then at the far edges.
        features = interpolate(inputs[self.classifier].to(logits.dtype), inputs[""].shape[2:])
        for axis, (side, length) in enumerate(zip(network.card.patch or shape, shape, strict=True), start=2):
            features = features.narrow(axis, max(0, side - length) // 2, length)
        return logits.softmax(dim=1), features


def _classify(features: Tensor, prototypes: Prototypes, fallback: Tensor) -> Tensor:
    if all(prototype is None for prototype in prototypes):
        return fallback
    logits = torch.full_like(fallback, -math.inf)
    for index, prototype in enumerate(prototypes):
        if prototype is not None:
            logits[:, index] = -(features - per_channel(prototype, features)).norm(dim=1)
    return logits.softmax(dim=1)
