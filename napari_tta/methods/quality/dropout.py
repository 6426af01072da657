"""Passes with dropout, on any network, of which everything before the first dropout runs once."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from napari_tta.methods.draws import Draws
from napari_tta.methods.settings import DropoutPlace
from napari_tta.models.runtime.network import Network, Overrides
from napari_tta.models.runtime.recording import FeatureCache

_PAPER_RATE = 0.5
_HIGHEST_RATE = 0.95


class Dropout:
    """Runs passes with dropout that reuse the plain pass's features up to the first dropout layer.

    The plain pass must be made first, with the overrides of `recording.record()`.
    """

    def __init__(self, network: Network, place: DropoutPlace, rate: float) -> None:
        anatomy, self._network = network.anatomy, network
        if place == "encoder":
            self._rates = dict.fromkeys(anatomy.encoder_levels, rate)
            first_time = min(anatomy.calls[name].end for name in self._rates)
        else:
            own: dict[str, Any] = {name: network.layer(name) for name in anatomy.dropouts}
            self._rates = {name: min(layer.p * rate / _PAPER_RATE, _HIGHEST_RATE) for name, layer in own.items()}
            self._rates, first_time = self._rates or {anatomy.bottleneck: rate}, anatomy.first_dropout_time
        self.recording = FeatureCache(anatomy, first_time)

    @torch.no_grad()
    def passes(
        self, images: Tensor, weights: Tensor, patches: tuple[Overrides, ...], count: int, draws: Draws
    ) -> Iterator[Tensor]:
        """The probabilities of one pass after another, so that they are never all in memory."""
        for index in range(count):
            dropout = {
                name: partial(_drop, rate, draws.at("dropout", index, name), []) for name, rate in self._rates.items()
            }
            yield self._network.logits(images, weights, *patches, self.recording.until_dropout(), dropout).softmax(
                dim=1
            )


def _drop(
    rate: float,
    draws: Draws,
    uses: list[None],
    layer: nn.Module,
    forward: Callable[..., Tensor],
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    features = forward(*args, **kwargs)
    by_channel = isinstance(layer, nn.Dropout2d | nn.Dropout3d)
    shape = (*features.shape[:2], *[1] * (features.ndim - 2)) if by_channel else tuple(features.shape)
    kept = draws.at(len(uses)).keep(shape, rate, features.device)
    uses.append(None)  # A layer that the network calls twice draws twice.
    return (features * kept.view(torch.uint8).to(features.dtype)).div_(1 - rate)
