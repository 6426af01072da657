"""Run methods over labelled images, and score each result."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from napari_tta.analysis.series import MaskSeries
from napari_tta.engine.adapter import Adapter
from napari_tta.engine.step import Step
from napari_tta.errors import TTAError
from napari_tta.evaluation.candidates import Candidate
from napari_tta.evaluation.frames import frames_of
from napari_tta.evaluation.pairs import Pair
from napari_tta.evaluation.regions import Regions
from napari_tta.evaluation.resizing import frames_of_samples
from napari_tta.evaluation.scores import Score, scores_of
from napari_tta.io.scan import Channel, Scan
from napari_tta.models.card import ModelCard
from napari_tta.models.model import Model
from napari_tta.models.runtime.device import Precision
from napari_tta.postprocessing.decoding import decode_samples
from napari_tta.preprocessing.grid import Grid
from napari_tta.preprocessing.resampling import area_resize
from napari_tta.training.examples import read_case


@dataclass(frozen=True)
class Comparison:
    """A model and labelled images, on which one candidate method after another is run and scored."""

    model: Model
    pairs: list[Pair]
    regions: Regions
    scoring: ModelCard | None
    axes: str | None
    device: str
    precision: Precision
    channel: Channel | None = None

    def check_files(self) -> None:
        """Refuse an unreadable or misaligned pair now, and not after hours of work."""
        for pair in self.pairs:
            self._read(pair)

    def adapter(self, candidate: Candidate, repeat: int = 0) -> Adapter:
        values = candidate.settings.changed(seed=candidate.settings.seed + repeat).model_dump()
        return Adapter(self.model, candidate.method, device=self.device, precision=self.precision, **values)

    def stream(self, candidate: Candidate, repeat: int) -> Iterator[list[Score]]:
        """The scores of one image after another, in the order that a continual method sees them."""
        adapter = self.adapter(candidate, repeat)
        for index, pair in enumerate(self.pairs):
            image, labels = self._read(pair)
            try:
                if index == 0:  # The first pass sets up kernels, which is not the method's time.
                    _ = adapter.start(image).mask
                start = time.perf_counter()
                step = adapter.adapt(image).steps[-1]
                _ = step.mask
                seconds = time.perf_counter() - start
            except TTAError as error:
                raise TTAError(f"{candidate.name} failed on {pair[0].name}. {error}") from error
            truth = frames_of(labels, self.regions, self.scoring)
            scores = scores_of(self._predicted(step, labels), truth, self.regions.groups, candidate.name, pair[0].name)
            yield [replace(score, seed=adapter.settings.seed, seconds=seconds) for score in scores]

    def _read(self, pair: Pair) -> tuple[Scan, Scan]:
        return read_case(*pair, self.axes, self.channel)

    def _predicted(self, step: Step, labels: Scan) -> MaskSeries:
        background = self.model.card.mask_values[0]

        def from_zero(mask: np.ndarray) -> np.ndarray:
            return self.regions.unified(np.where(mask == background, 0, mask))

        if self.scoring is None:
            return frames_of(labels.on_grid(from_zero(step.mask)), self.regions, None)
        grid = Grid.of(labels, self.scoring)
        return frames_of_samples(from_zero(_mask_on(grid, step)), grid, labels)


def _mask_on(grid: Grid, step: Step) -> np.ndarray:
    """As (samples, *working shape). Probabilities are resized, since resizing a mask would thicken or break it."""
    own, card = step.image.grid, step.card
    if own.working_shape == grid.working_shape and not own.kept:
        return step.working_mask
    samples = np.moveaxis(grid.samples(step.image.scan.on_grid(step.probability)), -1, 1)
    foreground = torch.from_numpy(area_resize(samples[:, 1 - card.classes :].copy(), grid.working_shape))
    # Specks and gaps are measured in the network's pixels.
    zoom, decoding = math.prod(own.working_spacing) / math.prod(grid.working_spacing), step.decoding
    min_size, gap = round(decoding.min_size * zoom), round(decoding.longest_gap * zoom ** (1 / card.dimensions))
    return decode_samples(grid, foreground, decoding._replace(min_size=min_size, longest_gap=gap), card)
