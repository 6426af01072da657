"""The training loop."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from monai.losses import DiceCELoss
from torch import Tensor, nn

from napari_tta.analysis.overlap import mean_dice
from napari_tta.errors import TTAError
from napari_tta.models.model import Model
from napari_tta.models.runtime.anatomy import Anatomy, main_output
from napari_tta.models.runtime.device import Hardware
from napari_tta.models.runtime.network import Network
from napari_tta.training.augmentation import augmentation
from napari_tta.training.configs import TrainingConfig
from napari_tta.training.examples import Example

MAX_PATCH_SIDE = {2: 512, 3: 128}


@dataclass(frozen=True)
class Epoch:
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
    binary = card.outputs == 1
    criterion = DiceCELoss(
        to_onehot_y=not binary, sigmoid=binary, softmax=not binary, batch=True, lambda_ce=recipe.cross_entropy_weight
    )
    # An epoch shows about as many pixels as the examples have, however small the patch.
    patches = np.array([max(1, round(example.classes.numel() / math.prod(patch))) for example in training])
    order = np.repeat(np.arange(len(training)), patches)
    steps = math.ceil(len(order) / recipe.batch_sizes[card.dimensions])
    optimizer = torch.optim.Adam(module.parameters(), recipe.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, recipe.epochs)
    shuffler = np.random.default_rng(seed)

    for number in range(1, recipe.epochs + 1):
        module.train()
        total = 0.0
        for indices in np.array_split(shuffler.permutation(order), steps):
            batch = [augment({"image": training[i].image, "classes": training[i].classes}) for i in indices]
            images, classes = (
                torch.stack([item[key].as_tensor() for item in batch]).to(hardware.device) for key in batch[0]
            )
            with hardware.autocast():
                output = main_output(module(images.contiguous(memory_format=layout)))
            loss = criterion(output.float(), classes.float())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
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
