"""Masks that the user has painted on. Each keeps its layer for good, and stands in for the step that it corrects."""

from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components import LayerList
from napari.layers import Labels

if TYPE_CHECKING:
    from napari_tta.engine.step import Step


class Edits:
    """The painted mask layers, by the step that each corrects."""

    def __init__(self, layers: LayerList) -> None:
        self._layers = layers
        self._by_step: dict[Any, Labels] = {}
        self._step: Any = None
        self._step_index = 0
        self._unpainted: np.ndarray | None = None

    @property
    def shown(self) -> Labels | None:
        """The edited mask of the step on show."""
        layer = self._by_step.get(self._step)
        return layer if layer in self._layers else None

    @property
    def kept(self) -> list[Labels]:
        return [layer for layer in self._layers if layer.metadata.get("edited")]

    def keep_if_painted(self, layer: Labels) -> bool:
        """By its contents, which also sees changes made from the console or by another plugin."""
        if self._unpainted is None or np.array_equal(layer.data, self._unpainted):
            return False
        self._by_step[self._step], self._unpainted = layer, None
        layer.metadata["edited"] = True
        if layer.name == layer.metadata.get("given name"):
            layer.name = f"edited step {self._step_index}{layer.name[layer.name.find(':') :]}"
        return True

    def now_showing(self, step: "Step", unpainted: np.ndarray) -> None:
        previous = self.shown
        self._step, self._step_index = step.mask_key, step.index
        self._unpainted = unpainted
        if previous and previous is not self.shown:
            previous.visible = False

    def now_showing_nothing(self) -> None:
        if previous := self.shown:
            self._step = None
            previous.visible = False
        self._step = self._unpainted = None
