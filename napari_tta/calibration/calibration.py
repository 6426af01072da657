"""All that is chosen for one model and one image."""

from copy import copy
from functools import cached_property

import torch

from napari_tta.calibration.pace import rate_share
from napari_tta.calibration.probe import Probe
from napari_tta.calibration.ranges import Fields
from napari_tta.calibration.search import Search
from napari_tta.calibration.study import StudyCalibration
from napari_tta.calibration.tuning import SLOWEST_RATE_SHARE, SPARSE_MAX_COVERED, SPARSE_SHARE
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.network import Network

_LEVELLED: Fields = {"normalize": "robust", "preprocess": None}


class Calibration:
    """How one image is fed to one network, and with which statistics. Each choice is made when it is first needed.

    Without `chooses`, the card's `auto` means its plain defaults. An image that looks like the `study`'s gets that
    choice. Trials of an `earlier` calibration are reused if it was of the same image.
    """

    def __init__(
        self,
        network: Network,
        scan: Scan,
        *,
        chooses: bool,
        study: StudyCalibration | None = None,
        earlier: "Calibration | None" = None,
    ) -> None:
        self.network, self.scan, self.chooses, self.study = network, scan, chooses, study
        self._earlier = earlier and earlier.__dict__.get("_search")
        self._rate_shares: dict[float, float] = {}

    @cached_property
    def fields(self) -> Fields:
        """The fields of the card that were chosen. Given to `load_model`, they pin this choice."""
        if not self._open_fields:
            return {}
        return self._shared.card if self._shared else self._search.best_fields

    @cached_property
    def card(self) -> ModelCard:
        """The model's card with the choices in it."""
        return self.network.card.changed(**self.fields).without_auto()

    @cached_property
    def test_share(self) -> float | None:
        """The share of measured statistics that suits the image; None if there is nothing to judge."""
        if self._shared and self._shared.test_statistics is not None:
            return self._shared.test_statistics
        if not self.network.anatomy.batch_norms or self._search.is_blank(self.fields):
            return None
        return self._search.best_share(self.fields)

    def rate_share(self, share: float, *, checked: bool) -> float:
        """Of the learning rates. They are slowest where the stored statistics were `checked` and found best."""
        if checked and self.test_share == 0:
            return SLOWEST_RATE_SHARE
        if share not in self._rate_shares:
            self._rate_shares[share] = rate_share(self._search, self.fields, share)
        return self._rate_shares[share]

    @property
    def is_blank(self) -> bool:
        return self._search.is_blank(self.fields)

    def on(self, network: Network) -> "Calibration":
        """With the choices made so far, for a copy of the network on another device."""
        if network is self.network:
            return self
        moved = copy(self)
        moved.network, moved._earlier = network, None
        moved.__dict__.pop("_search", None)
        return moved

    def is_on_noise(self, covered: float) -> bool:
        """Whether a mask of that share of the image is far more than what stands out in it. Such junk can be steady."""
        if covered <= SPARSE_SHARE:
            return False
        probe = self._search.probe
        if probe.is_sparse and covered > SPARSE_MAX_COVERED:
            return True
        return probe.is_blank(self.card if self.card.is_robust else self.card.changed(**_LEVELLED))

    def is_like(self, other: "Calibration") -> bool:
        """Whether both make the same choices, given that they prepared the same input."""
        return (self.fields, self.study) == (other.fields, other.study)

    def for_study(self, *, with_statistics: bool) -> StudyCalibration:
        share = self.test_share if with_statistics else None
        return StudyCalibration(
            weights=self._checksum, appearance=self._search.probe.appearance, card=self.fields, test_statistics=share
        )

    @property
    def notes(self) -> list[str]:
        """What was chosen, in plain words."""
        if not (self.fields and (words := describe(self.fields))):
            return []
        return [f"{words} This was chosen once for the study." if self._shared else words]

    @cached_property
    def _search(self) -> Search:
        probe, earlier, self._earlier = Probe(self.scan, self.network.card), self._earlier, None
        return earlier if earlier and earlier.probe.is_like(probe) else Search(self.network, probe)

    @cached_property
    def _shared(self) -> StudyCalibration | None:
        """The study's choice is for one network, and never replaces what a user has stated since."""
        study = self.study
        if not study or study.card.keys() != self._open_fields or study.weights != self._checksum:
            return None
        return study if study.appearance.is_like(self._search.probe.appearance) else None

    @property
    def _open_fields(self) -> set[str]:
        return open_fields(self.network.card) if self.chooses else set()

    @property
    def _checksum(self) -> int:
        """The same for any order of the weights, which differs between devices."""
        return int(self.network.source_weights.view(torch.int32).sum())


def open_fields(card: ModelCard) -> set[str]:
    """The fields that the card leaves to calibration."""
    is_open = {"zoom": card.leaves_zoom_open, "invert": card.leaves_polarity_open}
    is_open |= dict.fromkeys(("normalize", "mean", "std"), card.leaves_range_open)
    return {name for name in is_open if is_open[name]}


def describe(fields: Fields) -> str:
    """Chosen fields of a card as a sentence, or nothing if they change nothing."""
    done = ["inverted"] if fields.get("invert") else []
    if zoom := fields.get("zoom"):
        verb = "enlarged" if zoom > 1 else "shrunk"
        done.append("kept at its own size" if zoom == 1 else f"{verb} to {zoom:.0%} of its size")
    if fields.get("normalize") == "robust":
        done.append(f"scaled from 0 at black to {1 / fields['std'][0]:.0f} at white")
    elif "normalize" in fields:
        is_plain = fields["std"] == (1,) and not any(fields["mean"])
        done.append("standardised" if is_plain else "given the brightness and contrast of the training images")
    listed = " and ".join([", ".join(done[:-1]), done[-1]] if len(done) > 1 else done)
    return f"To suit the model, the image was {listed}." if done else ""
