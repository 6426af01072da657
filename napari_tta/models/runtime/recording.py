"""Run the first part of any network once, for several passes that differ only after it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

from napari_tta.models.runtime.anatomy import Anatomy, ModuleCall
from napari_tta.models.runtime.network import Overrides


class FeatureCache:
    """Keeps the feature maps that later passes need in order to start at the first dropout or after the bottleneck."""

    def __init__(self, anatomy: Anatomy, first_dropout_time: int) -> None:
        self._bottleneck = anatomy.calls[anatomy.bottleneck]
        self._before_dropout = anatomy.done_by(first_dropout_time)
        self._encoder = anatomy.done_by(self._bottleneck.end)
        self._maps: dict[str, Tensor] = {}

    def record(self) -> Overrides:
        return {call.name: partial(self._record, call) for call in self._before_dropout + self._encoder}

    @property
    def bottleneck(self) -> Tensor:
        return self._maps[self._bottleneck.name]

    def until_dropout(self) -> Overrides:
        return {call.name: partial(_replay, call, self._maps[call.name]) for call in self._before_dropout}

    def encoder_with(self, bottleneck: Tensor) -> Overrides:
        """The recorded skips, and another bottleneck."""
        maps = self._maps | {self._bottleneck.name: bottleneck.to(self.bottleneck.dtype)}
        return {call.name: partial(_replay, call, maps[call.name]) for call in self._encoder}

    def _record(
        self, call: ModuleCall, layer: nn.Module, forward: Callable[..., Tensor], *args: Any, **kwargs: Any
    ) -> Tensor:
        output = forward(*args, **kwargs)
        self._maps[call.name] = _replay(call, output.detach())
        return output


def _replay(call: ModuleCall, features: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return features.clone() if call.overwritten else features
