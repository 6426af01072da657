"""Means over files, and paired t-tests against the first method."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from napari_tta.errors import TTAError
from napari_tta.evaluation.scores import METRICS, Score
from napari_tta.io.units import convert_length


@dataclass(frozen=True)
class Sample:
    """One metric's value on each file, for one method and region."""

    values: np.ndarray
    """For each file, averaged over seeds: these are not independent cases."""
    p: float | None

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def deviation(self) -> float | None:
        return float(self.values.std(ddof=1)) if len(self.values) > 1 else None


@dataclass(frozen=True)
class Row:
    """One line of the table: a method's metrics on one region, over all files."""

    method: str
    region: str
    samples: dict[str, Sample]
    files: int
    one_empty: int
    """Of the files."""
    seconds: float | None


def in_one_unit(scores: Sequence[Score]) -> list[Score]:
    """The first file's."""
    first = scores[0]
    for score in scores:
        if bool(score.unit) != bool(first.unit):
            raise TTAError(f"Only one of {first.file} and {score.file} has a unit of length: score them separately.")
    return [
        replace(score, hd95=convert_length(score.hd95, score.unit, first.unit), unit=first.unit)
        if score.unit
        else score
        for score in scores
    ]


def summarize(scores: Sequence[Score]) -> list[Row]:
    """Every method must have been scored on the same files, in the same order."""
    grouped: dict[tuple[str, str], dict[str, list[Score]]] = defaultdict(lambda: defaultdict(list))
    for score in scores:
        grouped[score.method, score.region][score.file].append(score)

    def by_file(method: str, region: str, name: str) -> np.ndarray:
        return np.array([np.mean([getattr(one, name) for one in seeds]) for seeds in grouped[method, region].values()])

    def sample(method: str, region: str, metric: str) -> Sample:
        values, reference = by_file(method, region, metric), scores[0].method
        return Sample(values, None if method == reference else _p(values - by_file(reference, region, metric)))

    return [
        Row(
            *key,
            {metric: sample(*key, metric) for metric in METRICS},
            len(files),
            int(np.count_nonzero(by_file(*key, "one_empty"))),
            None if scores[0].seconds is None else float(by_file(*key, "seconds").mean()),
        )
        for key, files in grouped.items()
    ]


def _p(differences: np.ndarray) -> float | None:
    """Two-sided. The test is undefined where the differences do not vary."""
    if np.allclose(differences, differences[0]):
        return None
    return float(stats.ttest_1samp(differences, 0).pvalue)
