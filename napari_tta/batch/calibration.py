"""Choose once for a study, from a few of its inputs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from napari_tta.batch.inputs.study_input import StudyInput
from napari_tta.calibration.study import StudyCalibration
from napari_tta.calibration.tuning import STUDY_IMAGES, STUDY_IMAGES_OF_MANY, STUDY_MANY
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.errors import TTAError
from napari_tta.io.scan import Scan

if TYPE_CHECKING:
    from napari_tta.engine.adapter import Adapter


def spread_inputs(inputs: list[StudyInput]) -> list[StudyInput]:
    """Those to choose from: a few from all over the study. A lone image chooses for itself."""
    sound = [one for one in inputs if not one.problem]
    count = min(len(sound), STUDY_IMAGES_OF_MANY if len(sound) >= STUDY_MANY else STUDY_IMAGES)
    return [sound[int((index + 0.5) * len(sound) / count)] for index in range(count)] if count > 1 else []


def calibrate_on(adapter: "Adapter", settings: SettingsFile, inputs: list[StudyInput]) -> StudyCalibration | None:
    """An input that cannot be used is passed over here, and fails in its turn."""

    def scans() -> Iterator[Scan]:
        for one in inputs:
            with suppress(TTAError):
                yield one.read(settings.axes, settings.channel, adapter.model.card.image_channels)

    return adapter.calibrate(scans(), skip_unusable=True)
