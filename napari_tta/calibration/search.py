"""Choose what a model's card leaves open for one image: range, polarity and zoom; and then the statistics."""

import math
from functools import cached_property

import numpy as np

from napari_tta.calibration import tuning
from napari_tta.calibration.probe import Probe
from napari_tta.calibration.ranges import STANDARD, Fields, candidate_ranges
from napari_tta.calibration.trials import Trial, run_trial
from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.network import Network

SHARES = (tuning.TRIAL_SHARE, 0.0, 1.0)
"""The shares of measured statistics that are tried."""


class Search:
    """The trials of one network on one probe. Each is made when it is first needed, and only once."""

    def __init__(self, network: Network, probe: Probe) -> None:
        self.network, self.probe = network, probe
        self._trials: dict[tuple[str, float], Trial] = {}

    @cached_property
    def best_fields(self) -> Fields:
        """Feeding and zoom are chosen in turn, since each shows best where the other is right."""
        card, zooms = self.network.card, self._zooms()
        side = self.probe.appearance.side * self.probe.batch_size ** (1 / card.dimensions)
        first = min(zooms, key=lambda zoom: abs(math.log(side * zoom / tuning.FIRST_SIDE[card.dimensions])))
        scale: Fields = {"zoom": first} if card.leaves_zoom_open else {}
        feedings = self._feedings(scale)
        feeding = feedings[0][0]
        if self.is_blank(feeding):
            return feeding | (scale and {"zoom": 1.0})
        floods = any(self._floods(one | scale) for one, margin in feedings if not margin)
        share = 0 if floods else tuning.TRIAL_SHARE
        for _ in range(2):
            feeding = max(feedings, key=lambda one: self._score(one[0] | scale, share) - one[1])[0]
            scale = scale and self._best_scale(feeding, zooms, share)
        return feeding | scale

    def best_share(self, fields: Fields) -> float:
        """Of measured statistics. Strangeness cannot judge it, since measuring always lowers that."""

        def merit(share: float) -> float:
            doublings = max(0, math.log2(self._swelling(fields, share)))
            return self.trial(fields, share).confidence - tuning.SWELLING_COST * doublings

        return 0.0 if self._floods(fields) else max(SHARES, key=merit)

    def trial(self, fields: Fields, share: float) -> Trial:
        key = repr(sorted(fields.items())), share if self.network.anatomy.batch_norms else 0
        if key not in self._trials:
            self._trials[key] = run_trial(self.network, self.probe.batch(self.card_with(fields)), key[1])
        return self._trials[key]

    def is_blank(self, fields: Fields) -> bool:
        """Whether the probe holds nothing that a trial could judge."""
        return self.probe.is_blank(self.card_with(fields))

    def card_with(self, fields: Fields) -> ModelCard:
        return self.network.card.changed(**fields).without_auto()

    def _swelling(self, fields: Fields, share: float) -> float:
        """The mask's volume with measured statistics, over that with the stored ones."""
        measured, stored = (np.count_nonzero(self.trial(fields, one).masks) for one in (share, 0))
        return (measured + tuning.DOUBTFUL_PIXELS) / (stored + tuning.DOUBTFUL_PIXELS)

    def _floods(self, fields: Fields) -> bool:
        """A sparse image's own statistics turn its noise into structure, and then no trial with them tells anything."""
        stored, measured = (self.trial(fields, share) for share in (0, tuning.TRIAL_SHARE))
        is_swollen = self._swelling(fields, tuning.TRIAL_SHARE) > tuning.FLOOD_SWELLING
        return is_swollen and (self.probe.is_sparse or stored.confidence > measured.confidence)

    def _score(self, fields: Fields, share: float) -> float:
        return self.trial(fields, share).score - tuning.ZOOM_COST * abs(math.log2(fields.get("zoom", 1)))

    def _feedings(self, scale: Fields) -> list[tuple[Fields, float]]:
        """The ranges and polarities to try, the likeliest first, each with the margin by which it must win."""
        card, feedings = self.network.card, []
        for polarity in ({"invert": False}, {"invert": True}) if card.leaves_polarity_open else ({},):
            likely: list[Fields] = [{}]
            others: list[Fields] = []
            if card.leaves_range_open:
                standardized = self.probe.batch(self.card_with(STANDARD | polarity | scale))
                likely, others = candidate_ranges(self.network, standardized)
            darkness = max(0, 1 - 2 * self.probe.appearance.ground)
            margin = (tuning.INVERSION_MARGIN + tuning.DARK_GROUND_MARGIN * darkness) * polarity.get("invert", 0)
            feedings += [(one | polarity, margin) for one in likely]
            feedings += [(one | polarity, margin + tuning.UNUSUAL_RANGE_MARGIN) for one in others]
        return feedings

    def _best_scale(self, feeding: Fields, zooms: list[float], share: float) -> Fields:
        """From coarse to fine, which costs more, until the score has kept falling; and the image's own size."""
        scores: dict[float, float] = {}
        while True:
            reach = zooms.index(max(scores, key=scores.__getitem__)) + tuning.ZOOM_PATIENCE if scores else 0
            untried = [zoom for zoom in (*zooms[: reach + 1], 1.0) if zoom not in scores]
            if not untried:
                return {"zoom": max(scores, key=scores.__getitem__)}
            scores[untried[0]] = self._score(feeding | {"zoom": untried[0]}, share)

    def _zooms(self) -> list[float]:
        """In steps of √2, with the image's own size among them."""
        dimensions = self.network.card.dimensions
        least, most = map(float, tuning.ZOOM_RANGE[dimensions])
        least = min(1, max(least, tuning.SHORTEST_SIDE[dimensions] / self.probe.appearance.side))
        most = max(1, min(most, tuning.LONGEST_SIDE[dimensions] / self.probe.appearance.side))
        return [zoom for step in range(-10, 11) if least <= (zoom := round(2 ** (step / 2), 3)) <= most]
