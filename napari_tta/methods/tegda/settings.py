"""TEGDA's settings."""

from napari_tta.methods.settings import LearningSettings, Stage, batches_setting, setting, statistics_setting

UPDATES = "Guided updates"


class TEGDASettings(LearningSettings):
    iterations: int = setting(1, (0, 20), UPDATES, "Updates on each batch.", published=True)
    learning_rate: float = setting(
        1e-4, (1e-6, 1e-2), UPDATES, "Adam's learning rate for the weights.", published=True, logarithmic=True
    )
    bank_size: int = setting(10, (1, 50), UPDATES, "Features that the bank keeps (L).", published=True)
    bank_percentile: float = setting(
        90.0,
        (0, 100),
        UPDATES,
        "The percentile of earlier scores that admits a feature to the bank (τ).",
        published=True,
    )

    test_statistics: float = statistics_setting(1.0)
    max_batches: int = batches_setting(4, paper=32)

    def stages(self) -> list[Stage]:
        return [Stage(UPDATES, self.iterations, "iterations")]
