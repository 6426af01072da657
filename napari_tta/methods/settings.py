"""The one description of each setting, from which sliders, --set, settings files and the docs are made."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field

from napari_tta.errors import TTAError, explained

Preset = Literal["default", "paper"]
DropoutPlace = Literal["encoder", "network"]
DROPOUT_RATE_HELP = (
    "The rate of added dropout. A network's own dropout has its own rates times this over 0.5. "
    "Raising it disturbs the model more, and lowers ADIC."
)
VIEW_SCALES = (0.5, 1.0, 1.25, 1.5)


@dataclass(frozen=True)
class Group:
    """A heading over some settings. Code goes by its `id`; the `title` is for people, and may be reworded."""

    id: str
    title: str = field(compare=False)


@dataclass(frozen=True)
class Stage(Group):
    """A phase of a method, and the group of the settings that first matter in it."""

    draw_key: int
    """Keys the stage's random draws. Any number will do for a new stage, but a changed one changes masks."""
    count_setting: str | None = None
    """The setting that holds its number of iterations. Without one it runs once."""


DISPLAY = Group("display", "Display")
"""Settings that change what is shown of a step, and not the step."""
OUTPUT = Group("output", "Output")
QUALITY = Group("quality", "ADIC")
STREAM = Group("stream", "Statistics and batches")


@dataclass(frozen=True)
class SettingInfo:
    """One setting's help text, group, range and paper value, for the docks and the docs."""

    help: str
    group: Group
    low: float | None
    high: float | None
    paper: Any
    """The value under the paper preset."""
    published: bool
    """Whether the paper gives that value; otherwise it is our choice."""
    logarithmic: bool
    choices: tuple[str, ...] = ()

    @property
    def paper_text(self) -> str:
        return as_text(self.paper)


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return value if isinstance(value, str) else f"{value:g}"


def setting(
    default: Any,
    limits: tuple[float, float] | None,
    group: Group,
    help: str,
    *,
    paper: Any = None,
    published: bool = False,
    logarithmic: bool = False,
) -> Any:
    low, high = limits or (None, None)
    declared = Field(default, ge=low, le=high)
    declared.metadata.append(
        SettingInfo(help, group, low, high, default if paper is None else paper, published, logarithmic)
    )
    return declared


class Settings(BaseModel):
    """The settings of every method. The fields' defaults are the `default` preset.

    Older files take a setting's `paper` value for its absence, so under `paper` an addition must be off.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    stages: ClassVar[tuple[Stage, ...]] = ()
    largest_scale: ClassVar[float] = 1.0
    """Of any view that the method learns from, which sets its need for memory."""

    threshold: float = setting(
        0.5, (0.01, 0.99), DISPLAY, "The probability from which a pixel is foreground. Raising it gives a thinner mask."
    )
    heat_window: int = setting(
        5,
        (1, 101),
        DISPLAY,
        "The width over which the ADIC heat map is smoothed, in working pixels. Raising it gives a smoother map.",
    )
    adic_form: Literal["votes", "paper"] = setting(
        "votes",
        None,
        QUALITY,
        "votes compares hard masks, class by class. paper is Eq. 1 to 3, which the background dominates.",
        paper="paper",
        published=True,
    )
    dropout_at: DropoutPlace = setting(
        "encoder",
        None,
        QUALITY,
        "encoder: after each of its levels. network: the network's own dropout, or else on the bottleneck.",
        paper="network",
    )
    dropout_passes: int = setting(
        10,
        (1, 30),
        QUALITY,
        "Passes with dropout from which ADIC is made. Raising it makes ADIC steadier, but slower.",
        published=True,
    )
    dropout_rate: float = setting(0.07, (0.01, 0.9), QUALITY, DROPOUT_RATE_HELP, paper=0.5, published=True)
    calibrate: bool = setting(
        True,
        None,
        STREAM,
        "Where the card says auto, choose the size, range and polarity for the image. Off: native and dtype.",
        paper=False,
    )
    batch_size: int = setting(
        10,
        (1, 32),
        STREAM,
        "The most slices or tiles that a 2D network takes at once. Raising it is quicker, but takes more memory.",
    )
    tile: int = setting(
        0,
        (0, 4096),
        STREAM,
        "The side of the largest square or cube that one pass takes. Larger images are tiled. 0 fits it to memory. "
        "Raising it takes more memory.",
    )
    seed: int = setting(0, (0, 2**31 - 1), STREAM, "Fixes every random draw.")

    @classmethod
    def descriptions(cls) -> dict[str, SettingInfo]:
        return {
            name: replace(about, choices=get_args(declared.annotation))
            for name, declared in cls.model_fields.items()
            for about in declared.metadata
            if isinstance(about, SettingInfo)
        }

    @classmethod
    def of(cls, preset: str = "default", /, **values: Any) -> Self:
        if preset not in get_args(Preset):
            raise TTAError(f"There is no preset {preset!r}: choose {' or '.join(get_args(Preset))}.")
        if unknown := sorted(values.keys() - cls.model_fields.keys()):
            raise TTAError(f"This method has no setting {unknown[0]!r}: choose from {', '.join(cls.model_fields)}.")
        base = {name: about.paper for name, about in cls.descriptions().items()} if preset == "paper" else {}
        with explained("A setting is wrong"):
            return cls(**base | cls.with_implied(values))

    @classmethod
    def with_implied(cls, stated: dict[str, Any]) -> dict[str, Any]:
        """A share of statistics that the user states is obeyed, unless they also ask for the check."""
        is_stated = "test_statistics" in stated and "check_statistics" in cls.model_fields
        return {"check_statistics": False} | stated if is_stated else stated

    def differences_from(self, preset: str) -> dict[str, Any]:
        """The fewest values that give these settings under that preset."""
        base = self.of(preset)
        stated = {name: value for name, value in self if value != getattr(base, name)}
        implied = self.of(preset, **stated)
        return stated | {name: value for name, value in self if value != getattr(implied, name)}

    def changed(self, **values: Any) -> Self:
        return self.of(**self.model_dump() | values)

    @property
    def is_continual(self) -> bool:
        return False

    def iterations_of(self, stage: Stage) -> int:
        return getattr(self, stage.count_setting) if stage.count_setting else 1

    def bearing_on(self, stage: Stage) -> dict[str, Any]:
        """The settings on which a stage's iterations depend."""
        later = {DISPLAY, OUTPUT, QUALITY, *self.stages[self.stages.index(stage) + 1 :]}
        unrelated = {name for name, about in self.descriptions().items() if about.group in later}
        return self.model_dump(exclude=unrelated | {stage.count_setting or ""})


def statistics_setting(default: float) -> Any:
    help = (
        "The share of batch norm statistics that is measured on this image; the rest is the source's. "
        "Raising it follows an unfamiliar image further, but can turn noise into structure."
    )
    return setting(default, (0, 1), STREAM, help, paper=1.0)


def batches_setting(default: int, paper: int) -> Any:
    help = (
        "The most batches adapted on in one iteration. A larger image is sampled, and predicted by one model. "
        "Raising it learns from more of a large image, but takes longer."
    )
    return setting(default, (1, 64), STREAM, help, paper=paper)


def with_default(settings: type[Settings], name: str, default: Any) -> Any:
    """An inherited setting with another default, and the same value under the paper preset."""
    about = settings.descriptions()[name]
    declared = Field(default, ge=about.low, le=about.high)
    declared.metadata.append(about)
    return declared


class AdaptingSettings(Settings):
    """The settings of every method that uses the test image's statistics."""

    test_statistics: float = statistics_setting(1.0)
    pool_statistics: bool = setting(
        True, None, STREAM, "Measure statistics over a whole stack, so that dim slices stay empty.", paper=False
    )
    check_statistics: bool = setting(
        False, None, STREAM, "In place of test_statistics, use the share (0, 0.5 or 1) with which the model is surest."
    )
    max_batches: int = batches_setting(32, paper=32)
    views: int = setting(
        1,
        (1, 8),
        OUTPUT,
        "The prediction is the mean over so many flipped and turned views. "
        "Raising it gives a steadier mask, but takes longer.",
    )
    guard: bool = setting(
        False, None, OUTPUT, "If a step's mask has collapsed, show the source weights' instead, and start afresh."
    )
    hysteresis: float = setting(
        0.0,
        (0, 0.9),
        DISPLAY,
        "A structure grows into pixels whose probability is this share below the threshold. "
        "Raising it extends faint branches.",
    )
    min_size: int = setting(
        0,
        (0, 500),
        DISPLAY,
        "Structures of at most so many working pixels are removed. Raising it removes larger specks.",
    )
    longest_gap: int = setting(
        0,
        (0, 50),
        DISPLAY,
        "With two classes, pieces are joined across faint gaps of at most so many working pixels. "
        "Raising it joins more, also wrongly.",
    )


class LearningSettings(AdaptingSettings):
    """The settings of every method that can carry what it has learned to the next image."""

    continual: bool = setting(
        False,
        None,
        STREAM,
        "A new image continues from the adapted weights, instead of starting from the source.",
        paper=True,
        published=True,
    )

    @property
    def is_continual(self) -> bool:
        return self.continual


class TeacherStudentSettings(LearningSettings):
    """The settings of our additions to TopoTTA and TEGDA."""

    rates: ClassVar[tuple[str, ...]] = ("learning_rate",)

    follow_shift: bool = setting(
        True,
        None,
        STREAM,
        "Where the model suits the image, lower the learning rates, teach an even label, and turn no view.",
        paper=False,
    )
    retention: float = setting(
        0.3,
        (0, 1),
        STREAM,
        "In a continual stream, the share of what was learned that the next image gets. "
        "Raising it makes earlier images count for more.",
        paper=1.0,
    )
    check_statistics: bool = with_default(LearningSettings, "check_statistics", True)
    views: int = with_default(LearningSettings, "views", 4)
    guard: bool = with_default(LearningSettings, "guard", True)
    min_size: int = with_default(LearningSettings, "min_size", 20)


def label_threshold_setting(default: float, group: Group) -> Any:
    help = (
        "The teacher's label is made hard, with foreground from this probability on. 0 keeps it soft. "
        "Raising it teaches a thinner mask."
    )
    return setting(default, (0, 0.9), group, help, paper=0.0)
