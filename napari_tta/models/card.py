"""The model card: all that weights alone cannot tell."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from napari_tta.stored import Stored

Normalization = Literal[
    "auto", "robust", "robust_zscore", "dtype", "minmax", "percentile", "zscore", "nonzero_zscore", "window", "none"
]
Plane = Literal["auto", "YX", "ZX", "ZY"]
MIN_SIZE, MAX_SIZE = 16, 8192
ROBUST = ("robust", "robust_zscore")
"""The normalisations that find an image's own black and white."""
_CUSTOMARY = {"dscnet": "zscore", "tegda_unet2d": "percentile", "tegda_unet3d": "minmax"}
"""By architecture, the normalisation nearest to its authors', where that is not `dtype`."""
CODE_FIELDS = ("factory", "preprocess")
"""These name Python code, which runs only if the user typed them or trusts the file."""
LAYOUT_FIELDS = ("format_version", "architecture", "dimensions", "channels", "outputs")
"""What the network itself tells."""
RANGE_FIELDS = ("mean", "std", "window", "invert")
"""What goes with a stated normalisation."""
PROSE_FIELDS = ("description", "credit", "licence", "scores")


def _field(default: Any, help: str, **limits: Any) -> Any:
    return Field(default, description=help, **limits)


class ModelCard(Stored):
    """How to build a network, what input it expects, and what its output means."""

    architecture: str | None = _field(None, "One of the layouts that can be built; null for any other network.")
    factory: str | None = _field(None, "file.py:function or package.module:function, which builds any other network.")
    arguments: dict[str, Any] = _field(
        {}, "What the architecture or the factory is built with, such as the activation."
    )
    dimensions: Literal[2, 3] = _field(..., "Whether the network sees planes or volumes.")
    channels: PositiveInt = _field(..., "Of the network's input.")
    outputs: PositiveInt = _field(..., "Channels of the network's output.")

    output: int | str | None = _field(None, "Of several outputs, the index or key that counts; null: the final one.")
    output_kind: Literal["logits", "probabilities"] = _field("logits", "What the network puts out.")
    overlapping: bool = _field(False, "Each output is a sigmoid region, and a later one is drawn over an earlier one.")
    bottleneck: str | None = _field(None, "The module that ends the encoder; null: the first at the coarsest scale.")
    label_values: tuple[Annotated[int, Field(ge=0, le=65535)], ...] | None = _field(
        None, "The mask's value for each class, background first; null: the class indices."
    )
    class_names: tuple[str, ...] | None = _field(None, "A name for each class, background first.")

    size: Annotated[int, Field(ge=MIN_SIZE, le=MAX_SIZE)] | Literal["auto"] | None = _field(
        "auto", "The working size along each axis; null: the image's own; auto: the zoom that suits the image."
    )
    zoom: float | None = _field(
        None, "Without a size or a spacing: the factor by which the image is resized.", ge=1 / 32, le=32
    )
    spacing: tuple[PositiveFloat, ...] | None = _field(
        None, "Without a size: the working spacing along each axis, in millimetres if the image has a unit."
    )
    resampling: Literal["area", "spline"] = _field(
        "area", "spline is nnU-Net's: cubic, and nearest across thick slices."
    )
    patch: tuple[PositiveInt, ...] | None = _field(
        None, "The one input shape that the network takes, in sliding windows."
    )
    plane: Plane = _field("auto", "The plane that a 2D network sees of a volume; auto: across the coarsest axis.")
    context_slices: NonNegativeInt = _field(
        0, "How many slices on either side a 2D network also sees, as channels; the nearest stands in for one missing."
    )
    axis_order: Literal["ZYX", "ZXY", "YZX", "YXZ", "XZY", "XYZ", "stored"] = _field(
        "ZYX", "The order in which the network sees the axes; stored: the file's or the array's own."
    )
    orientation: str | None = _field(
        None, "Where X, Y and Z must point, such as RAS; a NIfTI image is turned to match.", pattern="^[LRPAIS]{3}$"
    )
    crop_foreground: bool = _field(False, "Segment only the box around the pixels that are not zero.")

    channel_suffixes: tuple[str, ...] | None = _field(
        None, 'Where a study has a file for each channel: how their stems end, such as ["_t1", "_t2"].'
    )
    channel_order: tuple[Annotated[int, Field(ge=0)], ...] | None = _field(
        None, "For each input of the network, the image's channel, from 0: [2, 1, 0] gives BGR."
    )
    normalize: Normalization | tuple[Normalization, ...] = _field(
        "auto", "How intensities are scaled, or one way per channel; auto: the way that suits the image."
    )
    invert: bool | None = _field(
        None, "Whether dark and bright are swapped first; null: if that suits the image, under `auto` and `robust`."
    )
    percentile: float = _field(99.0, "The percentile that `percentile` maps to 1.", gt=0, le=100)
    per_channel: bool | None = _field(
        None, "Whether each channel is scaled by itself; null: all but a picture's colours."
    )
    per_slice: bool = _field(False, "Whether each slice or frame is scaled by itself, as the model's training did.")
    window: tuple[tuple[float, float] | None, ...] | None = _field(
        None, "[[low, high]], for all channels or for each: values are clipped to it, and `window` maps it to 0 and 1."
    )
    mean: tuple[float, ...] = _field((0.0,), "Subtracted after the normalisation; for all channels or for each.")
    std: tuple[PositiveFloat, ...] = _field((1.0,), "Then divided by; for all channels or for each.")
    preprocess: str | None = _field(
        None, "file.py:function that replaces the scaling: from a float32 array, channels first, to one of its shape."
    )

    description: str = _field("", "What the model segments.")
    credit: str = _field("", "Whose data it was trained on.")
    licence: str = _field("", "The terms of its weights.")
    scores: str = _field("", "How well it did on images that it was not trained on.")

    @property
    def classes(self) -> int:
        """Background included, for which a sigmoid has no output."""
        return self.outputs + (self.overlapping or self.outputs == 1)

    @property
    def image_channels(self) -> int:
        """Of each slice that the network sees."""
        return self.channels // (2 * self.context_slices + 1)

    @property
    def mask_values(self) -> tuple[int, ...]:
        return self.label_values or tuple(range(self.classes))

    @property
    def leaves_zoom_open(self) -> bool:
        return self.size == "auto" and not (self.zoom or self.spacing)

    @property
    def leaves_range_open(self) -> bool:
        """A mean, a window or a function says how the network was fed, and so counts as a statement."""
        stated = self.preprocess or self.window or set(self.mean) != {0} or set(self.std) != {1}
        return self.normalize == "auto" and not stated

    @property
    def leaves_polarity_open(self) -> bool:
        return self.invert is None and (self.leaves_range_open or self.is_robust)

    @property
    def scales_each_slice(self) -> bool:
        """The bit depth that `dtype` goes by is the whole file's."""
        return self.per_slice and (self.normalize != "dtype" or bool(self.preprocess))

    @property
    def is_robust(self) -> bool:
        return self.normalize in ROBUST and not self.preprocess

    @property
    def customary_normalization(self) -> str:
        return _CUSTOMARY.get(str(self.architecture), "dtype")

    def without_auto(self) -> Self:
        """What `auto` means without calibration: the image's own size, and the architecture's customary range."""
        plain = {"size": None, "normalize": self.customary_normalization}
        return self.model_copy(update={name: one for name, one in plain.items() if getattr(self, name) == "auto"})

    def of_channel(self, name: str, channel: int) -> Any:
        """Of a field that holds one value for all channels, or one for each."""
        value = getattr(self, name)
        return value[channel % len(value)] if isinstance(value, tuple) else value

    @model_validator(mode="after")
    def _check_context(self) -> Self:
        slices = 2 * self.context_slices + 1
        if slices > 1 and (self.dimensions != 2 or self.channels % slices):
            raise ValueError(f"context_slices needs a 2D network whose channels divide among {slices} slices")
        return self

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        lengths: dict[tuple[str, ...], set[int]] = {
            ("label_values", "class_names"): {self.classes},
            ("spacing", "patch"): {self.dimensions},
            ("channel_order", "channel_suffixes"): {self.image_channels},
            ("normalize", "window", "mean", "std"): {1, self.image_channels},
        }
        for names, allowed in lengths.items():
            for name in names:
                if isinstance(value := getattr(self, name), tuple) and len(value) not in allowed:
                    raise ValueError(f"{name} needs {' or '.join(map(str, sorted(allowed)))} values, not {len(value)}")
        return self

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if len(set(self.mask_values)) < self.classes:
            raise ValueError("label_values must all differ")
        if self.orientation and not all(set(pair) & set(self.orientation) for pair in ("LR", "PA", "IS")):
            raise ValueError("orientation needs one of L and R, one of P and A, and one of I and S")
        if isinstance(self.normalize, tuple) and {"auto", *ROBUST} & set(self.normalize):
            raise ValueError("auto, robust and robust_zscore hold for all channels, and cannot stand in a list")
        for channel in range(self.image_channels):
            window = self.of_channel("window", channel)
            if window[0] >= window[1] if window else self.of_channel("normalize", channel) == "window":
                raise ValueError("window needs a low value and a higher one, as in [[-160, 240]]")
        return self
