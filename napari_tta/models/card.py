"""The model card: all that weights alone cannot tell."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from napari_tta.stored import Stored

Normalization = Literal["dtype", "minmax", "percentile", "zscore"]
MIN_SIZE, MAX_SIZE = 16, 8192
Size = Annotated[int, Field(ge=MIN_SIZE, le=MAX_SIZE)]


class ModelCard(Stored):
    architecture: str | None = None
    """A module of `models.architectures`, or None for a network that was given as an object."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """What the architecture needs besides the dimensions, channels and outputs."""
    dimensions: Literal[2, 3]
    channels: int = Field(ge=1)
    outputs: int = Field(ge=1)
    output_kind: Literal["logits", "probabilities"] = "logits"
    size: Size | None = None
    """The working size along each axis that the network sees; None keeps the image's own."""
    normalize: Normalization = "dtype"
    percentile: float = Field(default=99.0, gt=0, le=100)
    label_values: tuple[Annotated[int, Field(ge=0, le=65535)], ...] | None = None
    """The mask's value for each class; None gives the class indices."""
    description: str = ""
    credit: str = ""
    licence: str = ""

    @property
    def classes(self) -> int:
        """Background included: one output stands for two classes."""
        return max(self.outputs, 2)

    @property
    def mask_values(self) -> tuple[int, ...]:
        return self.label_values or tuple(range(self.classes))

    @model_validator(mode="after")
    def _check_label_values(self) -> Self:
        if not len(self.mask_values) == len(set(self.mask_values)) == self.classes:
            raise ValueError(f"label_values needs {self.classes} different values, one for each class")
        return self
