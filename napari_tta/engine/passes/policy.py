"""What calibration decides for a run: the statistics to use, and how fast to learn."""

from napari_tta.calibration.shift import rate_share, statistics_do_harm
from napari_tta.calibration.tone import matching_gamma
from napari_tta.calibration.tuning import FAMILIAR_RATE_SHARE
from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.step_model import StatisticsPolicy
from napari_tta.methods.base import Method
from napari_tta.methods.settings import AdaptingSettings, TeacherStudentSettings


def statistics_policy(batched: BatchedImage, settings: AdaptingSettings, pooled: bool) -> StatisticsPolicy:
    network, share = batched.network, settings.test_statistics
    if not (batched.layout.batches and network.anatomy.batch_norms):
        return StatisticsPolicy(share, pooled)
    if settings.check_statistics and statistics_do_harm(batched.trials, share):
        return StatisticsPolicy(0, pooled)
    if not settings.match_tone:
        return StatisticsPolicy(share, pooled)
    return StatisticsPolicy(
        share, pooled, batched.cached("gamma", lambda: matching_gamma(network, batched.trials.tiles))
    )


def following_shift(batched: BatchedImage, method: Method) -> tuple[Method, bool]:
    """The method with its learning rates lowered as far as the image is familiar, and whether it counts as that."""
    settings = method.settings
    if not (isinstance(settings, TeacherStudentSettings) and settings.follow_shift and batched.layout.batches):
        return method, False
    statistics = settings.test_statistics
    share = batched.cached(("rate share", statistics), lambda: rate_share(batched.trials, statistics))
    changes, is_familiar = (
        {name: share * getattr(settings, name) for name in settings.rates},
        share < FAMILIAR_RATE_SHARE,
    )
    if is_familiar and (threshold := getattr(settings, "label_threshold", 0)):
        changes["label_threshold"] = max(threshold, 0.5)  # A generous label would only thicken.
    return type(method)(method.network, settings.model_copy(update=changes)), is_familiar
