"""From folders of images and labels to a checkpoint with its card."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from napari_tta.errors import TTAError, explained
from napari_tta.io.pairing import pair_files
from napari_tta.models.architectures import architecture, new_arguments
from napari_tta.models.card import ModelCard
from napari_tta.models.model import Model
from napari_tta.models.runtime.anatomy import examine
from napari_tta.models.runtime.hardware import Hardware
from napari_tta.models.sources.checkpoint import write_checkpoint
from napari_tta.training.configs import TrainingConfig
from napari_tta.training.examples import examples_of, label_values, read_case
from napari_tta.training.fitting import Epoch, fit


def train(
    folders: Sequence[tuple[Path, Path]],
    out: Path,
    recipe: TrainingConfig,
    hardware: Hardware,
    *,
    card_fields: dict[str, Any],
    width: int | None,
    patch: int | None,
    validation_share: float,
    axes: str | None,
    seed: int,
    on_epoch: Callable[[Epoch], None],
) -> Epoch:
    """Save the epoch that does best on held-out cases or, with none held out, the last; and return it."""
    cases = [read_case(*pair, axes) for images, labels in folders for pair in pair_files(images, labels)]
    values = label_values([labels for _, labels in cases])
    with explained("The model's options are wrong"):
        card = ModelCard(
            channels=max(3 if image.rgb else image.sizes.get("C", 1) for image, _ in cases),
            outputs=1 if len(values) == 2 else len(values),
            label_values=values,
            arguments=new_arguments(card_fields["architecture"], width),
            **card_fields,
        )
    with explained("Training failed"), torch.random.fork_rng():
        torch.manual_seed(seed)
        module = architecture(card_fields["architecture"]).build(card).eval()
        model = Model(module, card, examine(module, card))
        samples = [examples_of(image, labels, card) for image, labels in cases]
        random.Random(seed).shuffle(samples)
        held_out = int(validation_share * len(samples))
        training = [example for case in samples[held_out:] for example in case]
        best = None
        for epoch in fit(model, training, samples[:held_out], recipe, hardware, patch, seed):
            on_epoch(epoch)
            if best is None or (epoch.validation_dice or 0) >= (best.validation_dice or 0):
                best = epoch
                # Saved as it goes, so that an interrupted training keeps its best so far.
                write_checkpoint(out, best.state, card.changed(scores=_scores(best, held_out)))
    if best is None:
        raise TTAError("Training needs at least one epoch.")
    return best


def _scores(epoch: Epoch, files: int) -> str:
    if epoch.validation_dice is None:
        return ""
    return f"Dice {100 * epoch.validation_dice:.1f} on the held-out files that chose the epoch ({files})."
