"""Teach a model from a user's marks on a few images."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_tta.calibration.calibration import Calibration
from napari_tta.calibration.study import common_calibration
from napari_tta.engine.adapter import Adapter, Image
from napari_tta.engine.corrections import held_classes, marked_image
from napari_tta.engine.devices.fallback import DeviceFallback
from napari_tta.engine.passes.batched_image import BatchedImage
from napari_tta.engine.passes.step_model import StatisticsPolicy, StepModel
from napari_tta.engine.run import Run, StreamState
from napari_tta.engine.tuning import HELD_VIEWS, TEACHING_CALIBRATED_IMAGES
from napari_tta.errors import TTAError, explained
from napari_tta.io.marks import class_indices, marks_for
from napari_tta.io.scan import Channel, Scan
from napari_tta.methods.base import UpdateResult
from napari_tta.methods.catalogue import method_entry
from napari_tta.models.card import ModelCard
from napari_tta.models.model import Model
from napari_tta.models.runtime.device import Precision
from napari_tta.models.runtime.network import Network
from napari_tta.preprocessing.prepared import prepare
from napari_tta.training.marked import MarkedImage, working_marks
from napari_tta.training.teaching import Progress, Taught, teach_weights
from napari_tta.training.teaching_recipe import TEACHING

_NOTE = "Taught from a user's marks."


@dataclass(frozen=True, eq=False)
class Correction:
    """An image with named axes, and what its user has said of it on its mask's grid."""

    image: Scan
    marks: np.ndarray | None
    approved: np.ndarray | None = None
    """The class indices of a mask that they have approved. Without one, unmarked pixels keep the model's own mask."""


def teach(
    model: Model,
    examples: Iterable[tuple[Image, Any]],
    axes: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    *,
    channel: Channel | None = None,
    device: str = "auto",
    precision: Precision = "auto",
) -> Model:
    """A new model that has learnt from pairs of an image and its marks, each an array or a file.

    `progress(done, total)` is called before each update, and may raise Stopped.
    """
    adapter, corrections = Adapter(model, "source", device=device, precision=precision), []
    for number, example in enumerate(examples, start=1):
        if not (isinstance(example, tuple | list) and len(example) == 2):
            raise TTAError("Teaching takes a list of pairs: [(image, marks), ...].")
        image, marks = example
        try:
            scan = adapter.read(image, axes, channel=channel)
            corrections.append(Correction(scan, marks_for(scan, marks, model.card.classes)))
        except TTAError as error:
            name = Path(image).name if isinstance(image, str | PathLike) else f"image {number}"
            raise TTAError(f"Cannot teach from {name}. {error}") from error
    return teach_corrections(adapter, corrections, seed, progress)


def teach_corrections(
    adapter: Adapter, corrections: Sequence[Correction], seed: int, progress: Progress | None
) -> Model:
    """Teach the adapter's model on its device. The adapter's method plays no part."""
    if not corrections:
        raise TTAError("Teaching needs at least one image with marks.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise TTAError(f"The seed is a whole number from 0 up, not {seed!r}.")
    fallback, recipe = DeviceFallback(adapter.model, adapter.hardware), TEACHING.for_images(len(corrections))

    def attempt() -> Model:
        card, share = _calibrated(adapter, fallback.network, [one.image for one in corrections])
        network, images = Network(replace(adapter.model, card=card), fallback.network.hardware), []
        source = StepModel({}, UpdateResult(network.source_weights), StatisticsPolicy(share, pooled=True))
        for correction in corrections:
            if progress:
                progress(0, recipe.updates)
            if marked := _marked(network, correction, adapter.tile, source):
                images.append(marked)
        if not images:
            raise TTAError("The marked images are blank, so there is nothing to learn from.")
        taught = teach_weights(
            network, network.source_weights, images, recipe, share=share, final_share=1, seed=seed, progress=progress
        )
        return _as_model(adapter.model, network, taught)

    with explained("Teaching failed"):
        return fallback.retrying(attempt)


def _calibrated(adapter: Adapter, network: Network, scans: list[Scan]) -> tuple[ModelCard, float]:
    """The one card by which all these images are fed, and the share of their own statistics that suits them."""
    some = scans[:: math.ceil(len(scans) / TEACHING_CALIBRATED_IMAGES)]
    chooses, study = adapter.settings.calibrate, adapter.study_calibration
    calibrations = [Calibration(network, scan, chooses=chooses, study=study) for scan in some]
    each = [one.for_study(with_statistics=True) for one in calibrations if not one.is_blank]
    chosen = common_calibration(each) or next(iter(each), None)
    return (network.card.changed(**chosen.card), chosen.test_statistics or 0) if chosen else (network.card, 0)


def _marked(network: Network, correction: Correction, tile: int, source: StepModel) -> MarkedImage | None:
    """None if the image is blank."""
    card, tegda = network.card, method_entry("tegda")
    image, settings = prepare(correction.image, card, None), tegda.settings.of(views=HELD_VIEWS)
    batched = BatchedImage(Calibration(network, image.scan, chooses=False), image, tile, settings.batch_size)
    if not batched.layout.batches:
        return None
    if correction.approved is not None:
        held = working_marks(image.scan.on_grid(correction.approved + 1), image.grid) - 1
    elif card.classes == 2:
        held = held_classes(batched, source, HELD_VIEWS)
    else:
        # A taught model counts as familiar with such images and adapts little, so it has to learn TEGDA's gain now.
        run = Run(tegda.load()(network, settings), batched, StreamState())
        held = class_indices(run.finish().steps[-1].working_mask, card.mask_values)
    marks = np.zeros([*image.grid.sizes.values()], np.uint8) if correction.marks is None else correction.marks
    return marked_image(batched, source, marks, held)


def _as_model(old: Model, network: Network, taught: Taught) -> Model:
    """Its batch norms store the marked images' statistics, so that images like them count as familiar."""
    card, tensors = network.card, network.state_dict(taught.weights)
    module = deepcopy(old.module)
    module.load_state_dict(tensors)
    for name in old.anatomy.batch_norms:
        layer: Any = module.get_submodule(name)
        layer.running_mean.copy_(taught.moments[name][0])
        layer.running_var.copy_(taught.moments[name][1])
    description = f"{card.description.removesuffix(_NOTE).rstrip()} {_NOTE}".lstrip()
    card = card.changed(description=description, scores="")
    return Model(module, card, old.anatomy, stored=frozenset(ModelCard.model_fields))
