"""TEGDA's settings."""

from typing import Literal

from napari_tta.methods.settings import (
    DROPOUT_RATE_HELP,
    Stage,
    TeacherStudentSettings,
    batches_setting,
    label_threshold_setting,
    setting,
    statistics_setting,
)

UPDATES = Stage("updates", "Guided updates", 0x10F1E9C6, "iterations")


class TEGDASettings(TeacherStudentSettings):
    """TEGDA's settings."""

    stages = (UPDATES,)

    iterations: int = setting(
        1, (0, 20), UPDATES, "Updates on each batch. Raising it adapts further, but takes longer.", published=True
    )
    learning_rate: float = setting(
        5e-4,
        (1e-6, 1e-2),
        UPDATES,
        "Adam's learning rate for the weights. Raising it changes the mask more in each step, until it spoils it.",
        paper=1e-4,
        published=True,
        logarithmic=True,
    )
    guidance_passes: int = setting(
        2,
        (1, 30),
        UPDATES,
        "Passes with dropout for the ADIC that guides an update (M). "
        "Raising it makes the guidance steadier, but slower.",
        paper=10,
        published=True,
    )
    guidance_rate: float = setting(0.5, (0.05, 0.9), UPDATES, DROPOUT_RATE_HELP, published=True)
    bank_size: int = setting(
        10,
        (1, 50),
        UPDATES,
        "Features that the bank keeps (L). Raising it remembers more of the earlier slices.",
        published=True,
    )
    bank_percentile: float = setting(
        90.0,
        (0, 100),
        UPDATES,
        "The percentile of earlier scores that admits a feature to the bank (τ). Raising it admits only better slices.",
        published=True,
    )
    teacher_views: int = setting(
        2,
        (1, 8),
        UPDATES,
        "The teacher's label is the mean over so many views. Raising it gives a steadier label, but takes longer.",
        paper=1,
    )
    label_threshold: float = label_threshold_setting(0.35, UPDATES)
    refined_loss: bool = setting(True, None, UPDATES, "Learn from the refined label too (L_re).", published=True)
    selection: Literal["adic", "entropy"] = setting(
        "adic", None, UPDATES, "The score that admits features to the bank and weighs their fusion.", published=True
    )
    guided_update: bool = setting(
        True, None, UPDATES, "ADIC sets the teacher's rate and L_re's weight; else they are 0.1 and 1.", published=True
    )

    test_statistics: float = statistics_setting(1.0)
    max_batches: int = batches_setting(4, paper=32)
