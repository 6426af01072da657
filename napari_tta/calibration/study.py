"""One calibration for all the images of a study that are alike. It needs no torch, so settings files can hold it."""

from collections.abc import Sequence
from statistics import median_low
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, field_validator

from napari_tta.calibration import tuning

CHOSEN_FIELDS = ("zoom", "normalize", "mean", "std", "invert")
"""The fields of a card that calibration may choose."""


class Appearance(BaseModel):
    """The little by which two images are told to be of one kind."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    channels: PositiveInt
    side: PositiveInt
    """The shorter side of its planes, in pixels."""
    spacing: PositiveFloat
    """The size of a pixel; 1 where the file does not say."""
    ground: float
    """Where its median lies, from 0 at black to 1 at white."""

    def is_like(self, other: "Appearance") -> bool:
        return (
            self.channels == other.channels
            and _ratio(self.side, other.side) <= tuning.ALIKE_SIDE_RATIO
            and _ratio(self.spacing, other.spacing) <= tuning.ALIKE_SPACING_RATIO
            and abs(self.ground - other.ground) <= tuning.ALIKE_GROUND
        )


class StudyCalibration(BaseModel):
    """What was chosen for some images, and how another must look to be given the same."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    weights: int
    """A checksum of the network for which it was chosen."""
    appearance: Appearance
    card: dict[str, Any]
    """The chosen fields of the model's card."""
    test_statistics: float | None = Field(None, ge=0, le=1)
    """The chosen share of measured statistics; None if there was none to choose."""
    images: PositiveInt = 1
    """How many images it was chosen on."""

    @field_validator("card")
    @classmethod
    def _only_chosen_fields(cls, card: dict[str, Any]) -> dict[str, Any]:
        if unknown := sorted(card.keys() - {*CHOSEN_FIELDS}):
            raise ValueError(f"should have only {', '.join(CHOSEN_FIELDS)}, and not {unknown[0]}")
        return {name: tuple(value) if isinstance(value, list) else value for name, value in card.items()}


def common_calibration(each: Sequence[StudyCalibration]) -> StudyCalibration | None:
    """The middle choice of the largest group of images that look alike and chose alike, if that is over half."""
    groups = ([other for other in each if _agree(one, other)] for one in each)
    group = max(groups, key=len, default=[])
    if 2 * len(group) <= len(each):
        return None
    middle = sorted(group, key=lambda one: one.card.get("zoom", 1))[len(group) // 2]
    shares = [one.test_statistics for one in group if one.test_statistics is not None]
    return middle.model_copy(update={"test_statistics": median_low(shares) if shares else None, "images": len(group)})


def _agree(one: StudyCalibration, other: StudyCalibration) -> bool:
    return (
        one.appearance.is_like(other.appearance)
        and one.card.get("invert") == other.card.get("invert")
        and _ratio(one.card.get("zoom", 1), other.card.get("zoom", 1)) <= tuning.ALIKE_ZOOM_RATIO + 0.01
    )


def _ratio(one: float, other: float) -> float:
    return max(one, other) / min(one, other)
