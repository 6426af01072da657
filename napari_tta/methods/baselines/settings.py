"""The comparison methods' settings. Their own values are the same under both presets."""

from typing import Any, ClassVar

from napari_tta.methods.settings import STREAM, AdaptingSettings, LearningSettings, Stage, setting

STATISTICS = Stage("statistics", "Test statistics", 0x7CFFA5B0)
UPDATES = Stage("updates", "Updates", 0x8AF52AAC, "iterations")
MEDIANS = Stage("medians", "Median statistics", 0xBA05E76D)
PROTOTYPES = Stage("prototypes", "Prototypes", 0xF39780E0)
ENSEMBLE = Stage("ensemble", "Ensemble", 0x753D22E6)


def _as_published(name: str, value: Any) -> Any:
    """A shared setting with the value that a method's authors give."""
    about = LearningSettings.descriptions()[name]
    limits = None if about.low is None or about.high is None else (about.low, about.high)
    return setting(value, limits, STREAM, about.help, published=True)


def _rate(default: float, help: str, *, published: bool = True) -> Any:
    return setting(
        default,
        (1e-7, 1),
        UPDATES,
        f"{help} Raising it changes the mask more in each step.",
        published=published,
        logarithmic=True,
    )


class PTBNSettings(AdaptingSettings):
    """PTBN's settings."""

    stages = (STATISTICS,)


class _UpdatingSettings(AdaptingSettings):
    """The settings of a comparison method that takes gradient steps."""

    iterations: int = setting(
        1, (0, 20), UPDATES, "Updates on each batch. Raising it adapts further, but takes longer.", published=True
    )

    stages: ClassVar[tuple[Stage, ...]] = (UPDATES,)


class _ContinualSettings(LearningSettings):
    """The settings of a comparison method that its authors run as a continual stream."""

    continual: bool = _as_published("continual", True)


class TENTSettings(_ContinualSettings, _UpdatingSettings):
    """TENT's settings."""

    learning_rate: float = _rate(
        1e-4,
        "Adam's learning rate. The paper's 0.001 is for classifiers.",
        published=False,
    )


class MedBNSettings(TENTSettings):
    """MedBN's settings."""

    stages = (MEDIANS, UPDATES)


class CoTTASettings(_ContinualSettings, _UpdatingSettings):
    """CoTTA's settings."""

    learning_rate: float = _rate(7.5e-6, "Adam's learning rate for the student.")
    confidence: float = setting(
        0.69,
        (0, 1),
        UPDATES,
        "Where the source model is no surer than this, views are averaged. Raising it asks for more certainty.",
        published=True,
    )
    teacher_views: int = setting(
        4,
        (1, 32),
        UPDATES,
        "Flipped and scaled views that the teacher averages. Raising it gives a steadier label, but takes longer.",
    )
    teacher_momentum: float = setting(
        0.999,
        (0, 1),
        UPDATES,
        "The share of its weights that the teacher keeps in an update. "
        "Raising it makes the teacher follow the student more slowly.",
        published=True,
    )
    restore_rate: float = setting(
        0.01,
        (0, 1),
        UPDATES,
        "The chance that a weight returns to the source's after an update. "
        "Raising it keeps the model nearer to the source.",
        published=True,
    )


class SARSettings(_ContinualSettings, _UpdatingSettings):
    """SAR's settings."""

    learning_rate: float = _rate(2.5e-4, "The learning rate of SGD with momentum.")
    entropy_margin: float = setting(
        0.4,
        (0, 1),
        UPDATES,
        "Only pixels below this share of the largest entropy are learned from. "
        "Raising it learns from less certain pixels too.",
        published=True,
    )
    radius: float = setting(
        0.05,
        (0, 1),
        UPDATES,
        "How far uphill the gradient is taken. Raising it favours flatter minima.",
        published=True,
    )
    reset_below: float = setting(
        0.02,
        (0, 1),
        UPDATES,
        "The running loss below which the model returns to the source. 0 never resets. Raising it resets more readily.",
    )


class DIGASettings(_ContinualSettings):
    """DIGA's settings."""

    confidence: float = setting(
        0.9,
        (0, 1),
        PROTOTYPES,
        "The probability from which a pixel counts towards a prototype. Raising it asks for more certainty.",
        published=True,
    )
    history_momentum: float = setting(
        0.9,
        (0, 1),
        PROTOTYPES,
        "The share of the stream's prototypes that an image leaves as it is. "
        "Raising it makes earlier images count for longer.",
        published=True,
    )
    history_share: float = setting(
        0.8,
        (0, 1),
        PROTOTYPES,
        "The weight of the stream's prototypes against the image's own. "
        "Raising it makes earlier images count for more.",
        published=True,
    )
    prototype_share: float = setting(
        0.8,
        (0, 1),
        PROTOTYPES,
        "The weight of the prototypes against the network's classifier. "
        "Raising it moves the mask further from the network's own.",
        published=True,
    )
    test_statistics: float = _as_published("test_statistics", 0.2)

    stages = (PROTOTYPES,)


class DomainAdaptorSettings(_UpdatingSettings):
    """DomainAdaptor's settings."""

    learning_rate: float = _rate(1e-3, "The learning rate of plain SGD.")


class VPTTASettings(_ContinualSettings, _UpdatingSettings):
    """VPTTA's settings."""

    learning_rate: float = _rate(0.05, "Adam's learning rate for the prompt.")
    prompt_share: float = setting(
        0.01,
        (0.01, 0.25),
        UPDATES,
        "The side of the prompt, as a share of the image's. Raising it lets the prompt change finer detail.",
        published=True,
    )
    warm_up: float = setting(
        5.0, (0.1, 50), UPDATES, "Raising it makes a stream lean for longer on its images' statistics.", published=True
    )
    memory_size: int = setting(
        40,
        (1, 200),
        UPDATES,
        "Prompts of earlier images that are kept. Raising it remembers further back.",
        published=True,
    )
    neighbours: int = setting(
        16,
        (1, 64),
        UPDATES,
        "Kept prompts from which a new one starts. Raising it averages over more of them.",
        published=True,
    )


class InTEntSettings(AdaptingSettings):
    """InTEnt's settings."""

    mixes: int = setting(
        6,
        (2, 11),
        ENSEMBLE,
        "Mixes of the source's and the image's statistics. Raising it is slower, and tries finer steps.",
        published=True,
    )

    stages = (ENSEMBLE,)
