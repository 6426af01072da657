"""TopoTTA's settings."""

from typing import Literal

from napari_tta.methods.settings import (
    STREAM,
    VIEW_SCALES,
    Stage,
    TeacherStudentSettings,
    batches_setting,
    label_threshold_setting,
    setting,
    statistics_setting,
    with_default,
)

ROUTERS = Stage("routers", "Stage 1: routers", 0xDD4E7946, "stage1_iterations")
BREAKS = Stage("breaks", "Stage 2: pseudo-breaks", 0x2CC0C651, "stage2_iterations")


class TopoTTASettings(TeacherStudentSettings):
    """TopoTTA's settings."""

    stages = (ROUTERS, BREAKS)
    largest_scale = max(VIEW_SCALES)
    rates = ("router_rate", "learning_rate")

    stage1_iterations: int = setting(
        0,
        (0, 20),
        ROUTERS,
        "Updates of the routers. Raising it adapts further, but takes longer.",
        paper=3,
        published=True,
    )
    router_rate: float = setting(
        0.003,
        (1e-5, 0.1),
        ROUTERS,
        "Adam's learning rate for the routers. Raising it changes the mask more in each step.",
        paper=0.01,
        logarithmic=True,
    )
    regions: int = setting(
        4,
        (1, 8),
        ROUTERS,
        "Regions along each axis, each with its own routers. Raising it adapts more locally.",
        published=True,
    )

    stage2_iterations: int = setting(
        4,
        (0, 20),
        BREAKS,
        "Updates of all weights. Raising it adapts further, but takes longer.",
        paper=3,
        published=True,
    )
    learning_rate: float = setting(
        1.5e-4,
        (1e-6, 1e-2),
        BREAKS,
        "Adam's learning rate for the weights. Raising it changes the mask more in each step, until it spoils it.",
        paper=1e-4,
        logarithmic=True,
    )
    relative_steps: bool = setting(
        True, None, BREAKS, "Each layer learns at a rate in proportion to the size of its weights.", paper=False
    )
    crop_share: float = setting(
        0.67,
        (0.25, 1),
        BREAKS,
        "The share of each long axis that the student sees in one update. "
        "Raising it makes a step steadier, but slower.",
        paper=1.0,
    )
    key_point_share: float = setting(
        0.01,
        (1e-4, 0.05),
        BREAKS,
        "Key points for each confident pixel (k). Raising it makes more practice gaps.",
        paper=0.002,
        published=True,
        logarithmic=True,
    )
    key_point_confidence: float = setting(
        0.95,
        (0.5, 0.999),
        BREAKS,
        "The teacher's probability above which a pixel is confident (τ). "
        "Raising it puts practice gaps only on surer structures.",
        published=True,
    )
    max_key_points: int = setting(
        128, (1, 512), BREAKS, "The most key points in one image, slice or tile. Raising it allows more practice gaps."
    )
    window: int = setting(
        16,
        (4, 96),
        BREAKS,
        "The side of a pseudo-break, in working pixels (s). Raising it makes longer practice gaps.",
        paper=30,
    )
    donor_foreground: float = setting(
        0.1,
        (0, 1),
        BREAKS,
        "The largest share of foreground that a donor may hold. "
        "Raising it finds more backgrounds to hide structure with, but less clean ones.",
        paper=0.05,
    )
    low_frequencies: float = setting(
        0.3,
        (0, 1),
        BREAKS,
        "The share of each frequency axis that the donor replaces. Raising it hides the structure more fully.",
    )
    corruption: Literal["frequency", "blur", "noise", "swap"] = setting(
        "frequency", None, BREAKS, "How a window is faded. The others are the paper's ablations.", published=True
    )
    break_weight: float = setting(
        1.0,
        (1, 50),
        BREAKS,
        "The weight in the loss of the foreground of pseudo-breaks. "
        "Raising it favours closing gaps, and thickens the mask.",
        paper=10.0,
        published=True,
    )
    dice_weight: float = setting(
        2.0,
        (0, 10),
        BREAKS,
        "The weight of a Dice loss beside the cross-entropy. Raising it makes thin structures count for more.",
        paper=0.0,
    )
    scaled_views: bool = setting(
        False, None, BREAKS, "Teacher and student see random scales, beside flips.", paper=True, published=True
    )
    label_threshold: float = label_threshold_setting(0.3, BREAKS)
    label_margin: float = setting(
        0.15,
        (0, 0.5),
        BREAKS,
        "A hard label must lie this far above the mean probability around it. 0 is off. "
        "Raising it teaches thinner structures.",
        paper=0.0,
    )
    fade: float = setting(
        0.7,
        (0, 1),
        BREAKS,
        "The student sees every structure with up to this share of its contrast gone. "
        "Raising it teaches the model to find fainter structures.",
        paper=0.0,
    )
    teacher_momentum: float = setting(
        1.0,
        (0.5, 1),
        BREAKS,
        "How much of itself the teacher keeps at each update. At 1 it labels only once. "
        "Raising it makes the teacher follow the student more slowly.",
        paper=0.999,
    )

    test_statistics: float = statistics_setting(0.5)
    longest_gap: int = with_default(TeacherStudentSettings, "longest_gap", 12)
    batch_size: int = setting(4, (1, 32), STREAM, TeacherStudentSettings.descriptions()["batch_size"].help)
    max_batches: int = batches_setting(1, paper=1)
