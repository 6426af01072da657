"""Go on in float32 or on the CPU when a GPU fails."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from napari_tta.engine.devices.graphs import map_tensors
from napari_tta.errors import OutOfMemory, TTAError, cause_of
from napari_tta.models.model import Model
from napari_tta.models.runtime.device import next_best
from napari_tta.models.runtime.hardware import CPU, Hardware
from napari_tta.models.runtime.network import Network

T = TypeVar("T")


class DeviceFallback:
    """Holds the network that new work should use, and replaces it when its GPU fails."""

    def __init__(self, model: Model, hardware: Hardware) -> None:
        self._model, self._first = model, hardware
        self.network = self._working_network(hardware)

    @property
    def has_moved(self) -> bool:
        return self.network.hardware != self._first

    def recovers_from(self, error: Exception, failed: Network) -> bool:
        """Whether the error may be the fault of that network's GPU. If so, `network` is now another."""
        cause: Any = error.__cause__ if isinstance(error, TTAError) else error
        # torch raises these for a failed kernel, a missing one and a type that the device lacks.
        if failed.hardware.device == CPU or not isinstance(cause, RuntimeError | TypeError):
            return False
        if failed is self.network:
            # Float32 would only need more memory.
            hardware = replace(failed.hardware, bfloat16=False) if isinstance(error, OutOfMemory) else failed.hardware
            self.network = self._working_network(next_best(hardware, cause_of(cause), self._model.card.dimensions))
            self.network.before_pass = failed.before_pass
        return True

    def retrying(self, work: Callable[[], T]) -> T:
        """Do work that uses `network`, and again whenever that is replaced."""
        while True:
            network = self.network
            try:
                return work()
            except Exception as error:
                if not self.recovers_from(error, network):
                    raise

    def moved(self, state: Any) -> Any:
        """A method's state on the present network's device; None if it was lost with a GPU."""
        with suppress(RuntimeError):
            return map_tensors(lambda tensor: tensor.to(self.network.hardware.device), state)
        return None

    def _working_network(self, hardware: Hardware) -> Network:
        try:
            return Network(self._model, hardware)
        except RuntimeError as error:
            if hardware.device == CPU:
                raise
            fault = cause_of(error)
        return self._working_network(next_best(hardware, fault, self._model.card.dimensions))
