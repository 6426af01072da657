"""Train a first model further into a bundled one."""

import argparse
import importlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

import napari_tta as tta
from napari_tta.models.architectures import architecture
from napari_tta.models.architectures.frozen_unet import frozen
from napari_tta.models.card import ModelCard
from napari_tta.models.model import Model
from napari_tta.models.runtime.device import choose_hardware
from napari_tta.models.sources.checkpoint import write_checkpoint
from napari_tta.training.loop import Batch, updates
from recipes.patches import Source

BATCH_SIZE = 8
SAVE_EVERY = 250
STATISTICS_BATCHES = 100


def batches(sources: list[tuple[float, Source]], centreline_weight: float, rng: Generator) -> Iterator[Batch]:
    """Every other batch is half of one kind, since adaptation mixes one image's statistics into the stored ones."""
    shares, makers = zip(*sources, strict=True)
    for alike in itertools.cycle([0, BATCH_SIZE // 2]):
        kinds = rng.choice(len(makers), BATCH_SIZE, p=shares)
        kinds[:alike] = kinds[0]
        images, masks, lines = (
            torch.from_numpy(np.array(part, np.float32))
            for part in zip(*(makers[kind](rng) for kind in kinds), strict=True)
        )
        yield Batch(images, masks[:, None], 1 + (centreline_weight - 1) * lines[:, None])


def starting_network(first: Model, card: ModelCard) -> torch.nn.Module:
    """With the first model's weights. Slices that it did not see start with a small share of its first layer."""
    module, state = architecture(str(card.architecture)).build(card), first.module.state_dict()
    if card.channels != first.card.channels:
        name, taps = next(iter(state.items()))
        state[name] = torch.cat([0.15 * taps, 0.7 * taps, 0.15 * taps], dim=1)
    module.load_state_dict(state)
    return module


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["fundus", "neurites"])
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("first", type=Path, help="the model to start from")
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--rate", type=float, required=True, help="the highest learning rate")
    parser.add_argument("--freeze", action="store_true", help="begin by freezing every batch norm but the first")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    recipe = importlib.import_module(f"recipes.{options.name}")
    steps, rng, hardware = options.steps, np.random.default_rng(options.seed), choose_hardware()
    first = tta.load_model(options.first)
    card = first.card.changed(**recipe.CARD, scores="")
    module = starting_network(first, card)
    if options.freeze:
        module, card = frozen(module), card.changed(architecture="frozen_unet")
    module = hardware.prepare(module).to(memory_format=hardware.layout(2)).train()
    stream = batches(recipe.sources(options.data, rng), recipe.CENTRELINE_WEIGHT, rng)
    optimizer = torch.optim.Adam(module.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, options.rate, steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    losses = []
    for step, loss in enumerate(updates(module, itertools.islice(stream, steps), optimizer, hardware), start=1):
        schedule.step()
        losses.append(loss)
        if step % SAVE_EVERY == 0:
            print(f"step {step} of {steps}, loss {np.mean(losses[-SAVE_EVERY:]):.3f}", flush=True)
            write_checkpoint(options.out, module.state_dict(), card)
    # The running statistics are those of the last few batches, which differ widely.
    with hardware.autocast():
        torch.optim.swa_utils.update_bn(itertools.islice(stream, STATISTICS_BATCHES), module, hardware.device)
    write_checkpoint(options.out, module.state_dict(), card)


if __name__ == "__main__":
    main()
