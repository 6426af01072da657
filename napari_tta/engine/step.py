"""One step of a run. What it shows is computed when first asked for, and kept in a bounded cache."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import TypeVar

import numpy as np
from torch import Tensor

from napari_tta.analysis.agreement import difference
from napari_tta.calibration.verdict import Judgement, Verdict, judge
from napari_tta.engine.corrections import Marks, learnt_from
from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.collapse import has_collapsed
from napari_tta.engine.passes.prediction import predict
from napari_tta.engine.passes.quality import dropout_agreement
from napari_tta.engine.passes.step_model import StepModel
from napari_tta.engine.passes.support import mask_support
from napari_tta.engine.pseudo_breaks import CloseUp, PseudoBreak, close_up, list_breaks
from napari_tta.engine.student import pseudo_label, seen_image
from napari_tta.engine.tuning import ADIC_MAX_BATCHES
from napari_tta.errors import TTAError, explained
from napari_tta.io.marks import obeyed
from napari_tta.methods.base import unchanged
from napari_tta.methods.settings import Settings
from napari_tta.models.card import ModelCard
from napari_tta.models.runtime.statistics import blend
from napari_tta.postprocessing.class_maps import ClassMaps
from napari_tta.postprocessing.decoding import Decoding, class_probabilities, decode, decode_samples, total_probability
from napari_tta.postprocessing.heat import heat_map
from napari_tta.preprocessing.grid import Grid
from napari_tta.preprocessing.prepared import PreparedImage

T = TypeVar("T")
_NOT_WEIGHTS = "all that this method adds besides weights, so it does not give this mask by itself"


def _on_demand(compute: Callable[["Step"], T]) -> Callable[["Step"], T]:
    @wraps(compute)
    def get(step: "Step") -> T:
        try:
            with explained(f"Cannot compute the {compute.__name__.replace('_', ' ').strip()}"):
                return compute(step)
        except TTAError as error:
            if not (repeated := step._repeated(step.index, error)):
                raise
        return get(repeated)

    return get


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """The model after so many iterations, and all that can be seen of it. Step 0 is the source model.

    Arrays are on the input's grid: its axes in their order, without the channels.
    """

    index: int
    label: str
    settings: Settings
    source: "Step | None"
    """Step 0, unless this is it."""
    _batched: BatchedImage
    _learned: StepModel
    _repeated: Callable[[int, TTAError], "Step | None"]
    """After an error that is the GPU's, the step of that index on the device that replaces it."""
    _marks: Marks | None = None

    def __repr__(self) -> str:
        return f"Step({self.index}: {self.label})"

    @property
    def image(self) -> PreparedImage:
        return self._batched.image

    @property
    def card(self) -> ModelCard:
        """The model's card, with what calibration chose for this image."""
        return self.image.card

    @property
    def model_key(self) -> Hashable:
        """Equal for steps with the same weights and statistics on the same image, also in another run."""
        return self._learned.serial

    @property
    def mask_key(self) -> Hashable:
        """Equal for steps that also decode those into the same mask."""
        return self.model_key, self.decoding, self._marks and self._marks.digest

    @property
    def marks(self) -> np.ndarray | None:
        """The user's marks that the mask obeys, on its grid."""
        return self._marks.array if self._marks else None

    @property
    def is_taught(self) -> bool:
        """Whether this is the step that has learnt from the marks."""
        return self._learned.is_taught

    @property
    @_on_demand
    def loss(self) -> float | None:
        losses = [float(update.loss) for update in self._learned.updates.values() if update.loss is not None]
        return sum(losses) / len(losses) if losses else None

    @property
    def decoding(self) -> Decoding:
        """The settings that turn probabilities into the mask. Step 0 has only the threshold."""
        return Decoding(**self.settings.model_dump(include={*Decoding._fields} if self.index else {"threshold"}))

    @property
    @_on_demand
    def has_collapsed(self) -> bool:
        """Whether the guard shows the source weights, with the image's statistics, in place of this step's."""
        is_guarded = self.decoding.guard and not self.is_taught
        return is_guarded and has_collapsed(self._batched, self._learned, self.decoding.views)

    @property
    def is_known_to_have_collapsed(self) -> bool:
        """Computes nothing: it is known once the step's prediction has been asked for."""
        return self.decoding.guard and self._learned.collapsed.get(self.decoding.views, False)

    @property
    @_on_demand
    def working_foreground(self) -> ClassMaps:
        """Probabilities on the network's grid: (samples, classes without the background, *working shape)."""
        return predict(self._batched, self._model, self.decoding.views)

    @property
    @_on_demand
    def working_mask(self) -> np.ndarray:
        """The mask on the network's grid: (samples, *working shape)."""
        return decode_samples(self.image.grid, self.working_foreground, self.decoding, self.card)

    @property
    @_on_demand
    def mask(self) -> np.ndarray:
        """Class indices, or the label values that the model card names. Marked pixels have the user's class."""
        cached, marks = self._batched.cached, self._marks
        own = cached(("mask", self.model_key, self.decoding), self._decoded)
        if marks is None:
            return own
        return cached(("obeyed", self.mask_key), lambda: obeyed(own, marks.array, self.card.mask_values))

    def _decoded(self) -> np.ndarray:
        mask = decode(self.image.grid, self.working_foreground, self.decoding, self.card)
        if (padding := self.image.padding()) is not None:
            mask[padding] = self.card.mask_values[0]
        return mask

    @property
    @_on_demand
    def foreground(self) -> np.ndarray:
        """The probability of any class but the background."""
        return total_probability(self.image.grid, self.working_foreground)

    @property
    @_on_demand
    def probability(self) -> np.ndarray:
        """With two classes, the foreground's. With more, that of each class along a new first axis."""
        return (
            self.foreground if self.card.classes == 2 else class_probabilities(self.image.grid, self.working_foreground)
        )

    @property
    @_on_demand
    def change(self) -> np.ndarray:
        """Against step 0: 1 where foreground was gained, 2 where it was lost, 3 where its class changed."""
        return difference((self.source or self).mask, self.mask, self.card.mask_values[0])

    @property
    def is_empty(self) -> bool:
        return not (self.mask != self.card.mask_values[0]).any()

    @property
    @_on_demand
    def quality(self) -> float:
        """ADIC. An empty mask scores 0: passes that find nothing agree, but prove nothing."""
        return 0.0 if self.is_empty else self.estimates[self._score_name]

    @property
    def verdict(self) -> Verdict:
        """Whether the mask is `good`, needs a `check` or has `failed`."""
        return self._judgement.verdict

    @property
    def verdict_reason(self) -> str:
        """One sentence of why, and of what to try."""
        return self._judgement.reason

    @property
    @_on_demand
    def support(self) -> float:
        """From 0 to 1, how surely the model finds its mask again on the resized image. The verdict rests on it."""
        return mask_support(self._batched, self._model, self.decoding.views) if self._batched.layout.batches else 0.0

    @cached_property
    def _judgement(self) -> Judgement:
        covered = np.count_nonzero(self.mask != self.card.mask_values[0]) / self.mask.size
        return judge(
            self.support if covered else 0,
            covered,
            is_blank=not self._batched.layout.batches,
            is_on_noise=self._batched.calibration.is_on_noise(covered) and not self.image.box,
            has_collapsed=self.has_collapsed,
            was_calibrated="normalize" in self._batched.calibration.fields or self.card.is_robust,
        )

    @property
    @_on_demand
    def estimates(self) -> dict[str, float]:
        """Both forms of ADIC (adic, votes), and the estimators that TEGDA compares it with."""
        whole = len(self._batched.layout.batches) <= ADIC_MAX_BATCHES
        return dropout_agreement(self._batched, self._model, self.settings, whole=whole).estimates()

    @property
    @_on_demand
    def slice_quality(self) -> np.ndarray:
        """ADIC of each plane or volume that the network sees, along the axes that it does not; NaN on empty ones."""
        agreement = dropout_agreement(self._batched, self._model, self.settings, whole=True)
        scores = np.full(len(self.image.samples), np.nan)
        for sample in agreement.judged_samples():
            scores[sample] = agreement.estimates(sample)[self._score_name]
        return self.image.grid.to_stack(scores)

    @property
    @_on_demand
    def heat_map(self) -> np.ndarray:
        """Local ADIC from 0 to 1, and NaN where nothing sees any structure."""
        return self.heat_map_on(self.image.grid)

    def heat_map_on(self, grid: Grid) -> np.ndarray:
        passes = dropout_agreement(self._batched, self._model, self.settings, whole=True).maps
        assert passes is not None
        values, window = self.card.mask_values, self.settings.heat_window
        return heat_map(grid, self.working_mask, values, self.working_foreground, *passes, window)

    @property
    @_on_demand
    def pseudo_breaks(self) -> list[PseudoBreak]:
        return self._batched.cached(("breaks", self.model_key), lambda: list_breaks(self._batched, self._learned))

    def close_up(self, number: int) -> tuple[CloseUp, CloseUp, CloseUp]:
        """Of one of `pseudo_breaks`: the original, the donor and the faded window."""
        return close_up(self._batched, self._learned, number)

    @property
    @_on_demand
    def hard_image(self) -> np.ndarray:
        """What the student saw, in 8 bits: the network's input with any pseudo-breaks. Colours are a last axis."""
        return seen_image(self._batched, self._learned)

    @property
    @_on_demand
    def pseudo_label(self) -> np.ndarray | None:
        """What the student was taught, in the mask's values; background where it did not adapt. None if nothing."""
        return pseudo_label(self._batched, self._learned)

    def state_dict(self) -> tuple[dict[str, Tensor], list[str]]:
        """The weights with the batch norm statistics that they have on this image, and what those cannot hold."""
        network, last, policy = self._batched.network, self._model.last, self._model.policy
        tensors, left_out = network.state_dict(last.weights), []
        if policy.test_share and self._batched.layout.batches:
            moments = self._batched.pooled_moments(policy, last.weights)
            for name in network.anatomy.batch_norms:
                statistics = blend(network.layer(name), moments[name], policy.test_share)
                tensors[f"{name}.running_mean"], tensors[f"{name}.running_var"] = statistics
        if last.rewiring is not unchanged or last.predict:
            left_out.append(getattr(last.rewiring, "title", _NOT_WEIGHTS))
        return tensors, left_out

    def taught_model(self) -> StepModel:
        """For the engine: this step's model after it has learnt from the marks."""
        assert self._marks
        return learnt_from(self._marks, self._batched, self._model, self.decoding.views, self.settings.seed)

    @property
    def _model(self) -> StepModel:
        return self._learned.unlearned(self._batched.network) if self.has_collapsed else self._learned

    @property
    def _score_name(self) -> str:
        return "votes" if self.settings.adic_form == "votes" else "adic"
