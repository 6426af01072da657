"""A user's marks within a run: every step obeys them, and a last step learns from them."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

import numpy as np

from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.prediction import predict
from napari_tta.engine.passes.step_model import StepModel
from napari_tta.engine.tuning import HELD_LONGEST_GAP, HELD_MIN_SIZE
from napari_tta.io.marks import class_indices
from napari_tta.methods.base import UpdateResult
from napari_tta.methods.settings import Stage
from napari_tta.postprocessing.decoding import Decoding, decode_samples
from napari_tta.preprocessing.prepared import Box
from napari_tta.training.marked import MarkedImage, working_marks
from napari_tta.training.teaching import teach_weights
from napari_tta.training.teaching_recipe import MENDING

LEARNING = Stage("marks", "Learnt from the marks", 0x6D41C7A3)


@dataclass(frozen=True, eq=False)
class Marks:
    """Checked marks on the grid of a run's masks, at least one of which is set."""

    array: np.ndarray

    @classmethod
    def within(cls, box: Box, whole: np.ndarray | None) -> "Marks | None":
        """Those of the whole image that lie in a region's box, or all if there is no box."""
        part = None if whole is None else whole[tuple(slice(one.start, one.stop) for one in box.values())]
        return cls(part) if part is not None and part.any() else None

    @cached_property
    def digest(self) -> str:
        places = np.flatnonzero(self.array)
        return sha256(places.tobytes() + self.array.flat[places].tobytes()).hexdigest()


def held_classes(batched: BatchedImage, model: StepModel, views: int) -> np.ndarray:
    """The model's mask as (samples, *working shape). No display setting bears on it, so none needs a pass."""

    def decode() -> np.ndarray:
        decoding, card = Decoding(0.5, min_size=HELD_MIN_SIZE, longest_gap=HELD_LONGEST_GAP), batched.image.card
        mask = decode_samples(batched.grid, predict(batched, model, views), decoding, card)
        return class_indices(mask, card.mask_values)

    return batched.cached((model.serial, "held", views), decode)


def marked_image(batched: BatchedImage, model: StepModel, marks: np.ndarray, held: np.ndarray) -> MarkedImage:
    """`marks` are on the image's grid, and `held` on the network's."""
    working = working_marks(batched.image.scan.on_grid(marks), batched.grid)
    moments = batched.pooled_moments(model.policy, model.last.weights)
    return MarkedImage.of(batched.samples, working, held, batched.reference()[0], moments)


def learnt_from(marks: Marks, batched: BatchedImage, model: StepModel, views: int, seed: int) -> StepModel:
    """The model after it has been taught the marks. It has only weights, and is held to all else that it showed."""
    weights, share = model.last.weights, model.policy.test_share
    if batched.layout.batches:
        images = [marked_image(batched, model, marks.array, held_classes(batched, model, views))]
        weights, _ = teach_weights(batched.network, weights, images, MENDING, share=share, final_share=share, seed=seed)
    result = UpdateResult(weights)
    batches = dict.fromkeys(model.batches(batched.layout), result)
    return StepModel(batches, result, model.policy, turns=model.turns, is_taught=True)
