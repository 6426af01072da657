"""ADIC, agreement with dropout inferences calibrated by confidence: a quality score that needs no label.

Each form is given the plain prediction, and then one dropout pass after another.
"""

import math

import torch
from torch import Tensor

from napari_tta.methods.learning import hard_classes, pixel_sum


def entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()).sum(dim=1)


class SoftAgreement:
    """ADIC as TEGDA's Eq. 1 to 3 define it, gathered one dropout pass at a time.

    It takes probabilities of (images, classes, *shape), and gives scores of (images,).
    """

    def __init__(self, plain: Tensor) -> None:
        self._plain, self._volume, self._passes = plain, pixel_sum(plain), 0
        self._dice, self._total = torch.zeros_like(self._volume), torch.zeros_like(plain)

    def add(self, dropped: Tensor) -> None:
        self._passes += 1
        self._total += dropped
        volumes = (self._volume + pixel_sum(dropped)).clamp_min(torch.finfo(dropped.dtype).tiny)
        self._dice += 2 * pixel_sum(dropped * self._plain) / volumes

    def mean(self) -> Tensor:
        return self._total / self._passes

    def adi(self) -> Tensor:
        return self._dice.mean(dim=1) / self._passes

    def certainty(self) -> Tensor:
        """1 − the mean entropy over its maximum."""
        return 1 - entropy(self.mean()).flatten(1).mean(dim=1) / math.log(self._plain.shape[1])

    def adic(self) -> Tensor:
        # Eq. 2 averages over the classes as well as the pixels.
        return (1 - (1 - self.certainty()) / self._plain.shape[1]) * self.adi()


class Votes:
    """ADIC as TEGDA's released code has it, gathered one dropout pass at a time.

    For each class it is the hard Dice with each pass, times how unanimous the passes are. It takes probabilities of
    (images, classes, *shape).
    """

    def __init__(self, plain: Tensor) -> None:
        self.plain = self._members(plain)
        self._total, self._volume = torch.zeros_like(self.plain), pixel_sum(self.plain)
        self._overlaps: list[Tensor] = []

    def add(self, dropped: Tensor) -> None:
        members = self._members(dropped)
        self._total += members
        self._overlaps.append(torch.stack([2 * pixel_sum(members * self.plain), self._volume + pixel_sum(members)], -1))

    def shares(self) -> Tensor:
        """Of the passes that choose each foreground class."""
        return self._total / len(self._overlaps)

    def tallies(self) -> Tensor:
        """(images, passes + 1, foreground classes, 2): fractions that add up over the slices or tiles of an image."""
        shares = self.shares()
        voted = (shares > 0).to(shares.dtype)
        doubt = (torch.special.entr(shares) + torch.special.entr(1 - shares)) / math.log(2)
        return torch.stack([*self._overlaps, torch.stack([pixel_sum(voted - doubt), pixel_sum(voted)], -1)], dim=1)

    @staticmethod
    def score(tallies: Tensor) -> Tensor:
        """A class that nothing predicts is left out rather than scored 1, so that finding nothing never looks good."""
        ratios = tallies[..., 0] / tallies[..., 1].clamp_min(1)
        present = tallies[..., 1].sum(dim=-2) > 0
        return (ratios[..., :-1, :].mean(dim=-2) * ratios[..., -1, :]).sum(dim=-1) / present.sum(dim=-1).clamp_min(1)

    @staticmethod
    def _members(probabilities: Tensor) -> Tensor:
        classes = hard_classes(probabilities)
        return torch.stack([classes == index for index in range(1, probabilities.shape[1])], dim=1).to(
            probabilities.dtype
        )
