"""Train on labelled examples, epoch by epoch."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from napari_tta.analysis.overlap import mean_dice
from napari_tta.errors import TTAError
from napari_tta.models.model import Model
from napari_tta.models.runtime.anatomy import Anatomy
from napari_tta.models.runtime.hardware import Hardware
from napari_tta.models.runtime.network import Network
from napari_tta.training.augmentation import augmentation
from napari_tta.training.configs import TrainingConfig
from napari_tta.training.examples import Example
from napari_tta.training.loop import Batch, updates

MAX_PATCH_SIDE = {2: 512, 3: 128}


@dataclass(frozen=True)
class Epoch:
    """One finished pass over the examples: its mean loss, its score and the weights after it."""

    number: int
    loss: float
    validation_dice: float | None
    state: dict[str, Tensor]


def fit(
    model: Model,
    training: list[Example],
    validation: list[list[Example]],
    recipe: TrainingConfig,
    hardware: Hardware,
    patch_side: int | None,
    seed: int,
) -> Iterator[Epoch]:
    """Train a copy of the model. `validation` holds the samples of each held-out case."""
    card = model.card
    layout = hardware.layout(card.dimensions)
    module = hardware.prepare(model.module).to(memory_format=layout)  # type: ignore[call-overload]
    patch = _patch_shape(training, patch_side or MAX_PATCH_SIDE[card.dimensions], model.anatomy)
    augment = augmentation(patch, strong=recipe.strong_augmentation, seed=seed)
    # An epoch shows about as many pixels as the examples have, however small the patch.
    patches = np.array([max(1, round(example.classes.numel() / math.prod(patch))) for example in training])
    order = np.repeat(np.arange(len(training)), patches)
    steps = math.ceil(len(order) / recipe.batch_sizes[card.dimensions])
    optimizer = torch.optim.Adam(module.parameters(), recipe.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, recipe.epochs)
    shuffler = np.random.default_rng(seed)

    def batch_of(indices: np.ndarray) -> Batch:
        items = [augment({"image": training[i].image, "classes": training[i].classes}) for i in indices]
        images, classes = (torch.stack([item[key].as_tensor() for item in items]) for key in ("image", "classes"))
        return Batch(images, classes, torch.ones(classes.shape))

    for number in range(1, recipe.epochs + 1):
        batches = map(batch_of, np.array_split(shuffler.permutation(order), steps))
        total = sum(updates(module.train(), batches, optimizer, hardware, recipe.cross_entropy_weight))
        if not math.isfinite(total):
            raise TTAError(f"Training diverged in epoch {number}: choose a lower learning rate.")
        if recipe.anneal:
            schedule.step()
        score = _validate(model, module.eval(), validation, hardware) if validation else None
        yield Epoch(number, total / steps, score, deepcopy(module.state_dict()))


def _patch_shape(examples: list[Example], most: int, anatomy: Anatomy) -> tuple[int, ...]:
    largest = np.max([example.classes.shape[1:] for example in examples], axis=0)
    return anatomy.padded_shape(np.minimum(largest, most).tolist())


@torch.no_grad()
def _validate(model: Model, module: nn.Module, cases: list[list[Example]], hardware: Hardware) -> float:
    network = Network(Model(module, model.card, model.anatomy), hardware)
    scores = []
    for case in cases:
        logits = (network.logits(example.image[None].to(hardware.device), network.source_weights) for example in case)
        predicted = torch.cat([scores.max(dim=1).indices.cpu() for scores in logits])
        truth = torch.cat([example.classes for example in case])
        scores.append(mean_dice(predicted.numpy(), truth.numpy(), model.card.classes))
    return float(np.mean(scores))
