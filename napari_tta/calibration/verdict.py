"""Say, without a label, whether a mask can be trusted."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from napari_tta.calibration import tuning

Verdict = Literal["good", "check", "failed"]


class Judgement(NamedTuple):
    """A verdict, with one sentence of why and what to try."""

    verdict: Verdict
    reason: str


def support_tallies(first: Tensor, second: Tensor) -> Tensor:
    """Of two predictions, (images, classes, *shape): what each gives to the other's mask, and the masks' sizes.

    The shape is (2, foreground classes), and those of several batches add up.
    """
    tallies = torch.zeros(2, first.shape[1])
    for one, other in ((first, second), (second, first)):
        classes = one.max(dim=1, keepdim=True).indices
        tallies[0] += torch.bincount(classes.ravel(), other.gather(1, classes).ravel(), first.shape[1])
        tallies[1] += torch.bincount(classes.ravel(), minlength=first.shape[1])
    return tallies[:, 1:]


def support(tallies: Tensor) -> float:
    """The mean probability that each prediction gives to the other's mask. Small classes count more than by area."""
    given, sizes = tallies
    weights = sizes.sqrt()
    return float((weights * given / sizes.clamp_min(1)).sum() / weights.sum()) if sizes.any() else 0.0


def judge(
    support: float, covered: float, *, is_blank: bool, is_on_noise: bool, has_collapsed: bool, was_calibrated: bool
) -> Judgement:
    """`covered` is the mask's share of the image."""
    advice = "try another model" if was_calibrated else "try auto for the size and the normalisation, or another model"
    if is_blank:
        return Judgement("check", "The image holds nothing but noise, so the mask is empty: check the channel.")
    if not covered:
        return Judgement("failed", f"The model finds nothing in this image: if there is something to find, {advice}.")
    if is_on_noise:
        return Judgement("failed", f"The mask covers {covered:.0%} of an image that is nearly all noise: {advice}.")
    if support < tuning.FAILED_SUPPORT:
        return Judgement("failed", f"The model draws another mask when the image is slightly resized: {advice}.")
    if covered > tuning.FLOODED_SHARE:
        return Judgement("check", f"The mask covers {covered:.0%} of the image: if that is too much, {advice}.")
    if has_collapsed:
        return Judgement("check", "Learning went astray and was undone: try a lower learning rate.")
    if support < tuning.GOOD_SUPPORT:
        return Judgement("check", f"The model is unsure of much of the mask: look at the heat map, or {advice}.")
    return Judgement("good", "The model is sure of the mask, and finds it again when the image is slightly resized.")
