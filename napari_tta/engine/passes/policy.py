"""What calibration decides for a run: the statistics to use, and how fast to learn."""

from napari_tta.calibration.tuning import FAMILIAR_RATE_SHARE
from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.step_model import StatisticsPolicy
from napari_tta.methods.base import Method
from napari_tta.methods.settings import AdaptingSettings, TeacherStudentSettings


def statistics_policy(batched: BatchedImage, settings: AdaptingSettings, pooled: bool) -> StatisticsPolicy:
    chosen = batched.calibration.test_share if settings.check_statistics and batched.layout.batches else None
    return StatisticsPolicy(settings.test_statistics if chosen is None else chosen, pooled)


def following_shift(batched: BatchedImage, method: Method) -> tuple[Method, bool]:
    """The method with its learning rates lowered as far as the image is familiar, and whether it counts as that."""
    settings = method.settings
    if not (isinstance(settings, TeacherStudentSettings) and settings.follow_shift and batched.layout.batches):
        return method, False
    share = batched.calibration.rate_share(settings.test_statistics, checked=settings.check_statistics)
    changes, is_familiar = (
        {name: share * getattr(settings, name) for name in settings.rates},
        share < FAMILIAR_RATE_SHARE,
    )
    if is_familiar and (threshold := getattr(settings, "label_threshold", 0)):
        changes["label_threshold"] = max(threshold, 0.5)  # A generous label would only thicken.
    return type(method)(method.network, settings.model_copy(update=changes)), is_familiar
