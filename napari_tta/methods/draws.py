"""Random draws that depend on what they are for, never on what was drawn before."""

from dataclasses import dataclass, replace
from typing import Self
from zlib import crc32

import numpy as np
import torch


@dataclass(frozen=True)
class Draws:
    """A source of random numbers that its key alone decides. `at` extends the key, and so gives an independent one."""

    key: tuple[int, ...]

    def at(self, *parts: int | str) -> Self:
        return replace(
            self, key=self.key + tuple(crc32(one.encode()) if isinstance(one, str) else one for one in parts)
        )

    def on_host(self) -> np.random.Generator:
        # The length keeps keys apart that differ only by trailing zeros.
        return np.random.default_rng([len(self.key), *self.key])

    def pick(self, options: tuple[float, ...]) -> float:
        return options[self.on_host().integers(len(options))]

    def uniform(self, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
        return torch.rand(shape, device=device, generator=self._generator(device))

    def keep(self, shape: tuple[int, ...], drop_rate: float, device: torch.device) -> torch.Tensor:
        """A channels-last mask for dropout."""
        count = int(np.prod(shape))
        # The generator is the slow part on a CPU, and each of its numbers has the bits for two decisions.
        bits = torch.randint(
            -(2**31), 2**31, [(count + 1) // 2], dtype=torch.int32, device=device, generator=self._generator(device)
        )
        kept = bits.view(torch.int16)[:count] >= round(drop_rate * 2**16) - 2**15
        return kept.view(shape[0], *shape[2:], shape[1]).movedim(-1, 1)

    def _generator(self, device: torch.device) -> torch.Generator:
        return torch.Generator(device).manual_seed(int(self.on_host().integers(2**63)))
