"""Score methods on the public data sets, by the protocol of docs/accuracy.md.

NAPARI_TTA_DATA names the folder that holds data/ and checkpoints/.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

import napari_tta as tta
from napari_tta.io.pairing import pair_files
from napari_tta.metrics.overlap import cl_dice, dice, mean_dice
from napari_tta.metrics.topology import betti_error
from napari_tta.training.examples import read_case, working_labels

TUBULAR = {"size": 384, "normalize": "dtype"}
CARDIAC = {"size": 192, "normalize": "percentile"}
TRANSFERS = {
    "drive-chase": ("drive", "chase", TUBULAR),
    "chase-drive": ("chase", "drive", TUBULAR),
    "larva-adult": ("larva", "dendrite_adult", TUBULAR),
    "acdc-mscmr": ("acdc", "mscmr_lge", CARDIAC),
    "drive-drive": ("drive", "drive", TUBULAR),
    "chase-chase": ("chase", "chase", TUBULAR),
    "larva-larva": ("larva", "dendrite_larva", TUBULAR),
    "acdc-acdc": ("acdc", "acdc", CARDIAC),
}


def score(result, labels, card):
    """Volumes on their own grid; tubular images on the network's, against labels that keep thin structures."""
    if card.classes > 2:
        return [100 * mean_dice(result.mask, labels.data, card.classes)]
    predicted = result.steps[-1].working_foreground[0, 0].numpy() > result.settings.threshold
    truth = working_labels(labels, result.workspace.grid, card)[0] > 0
    return [100 * dice(predicted, truth), 100 * cl_dice(predicted, truth), betti_error(predicted, truth)]


def measure(transfer, split, limit, method, seeds, **settings):
    root = Path(os.environ["NAPARI_TTA_DATA"])
    checkpoint, target, options = TRANSFERS[transfer]
    model = tta.load_model(root / "checkpoints" / f"{checkpoint}.safetensors", **options)
    folder = root / "data" / target / split
    cases = [read_case(*pair) for pair in pair_files(folder / "images", folder / "labels")[:limit]]
    scores, start = [], time.perf_counter()
    for seed in range(seeds):
        adapter = tta.Adapter(model, method, seed=seed, **settings)
        scores += [score(adapter.adapt(image), labels, model.card) for image, labels in cases]
    return np.mean(scores, axis=0), (time.perf_counter() - start) / len(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transfers", nargs="+", choices=TRANSFERS)
    parser.add_argument("--runs", nargs="+", required=True, metavar="METHOD[,KEY=VALUE...]")
    parser.add_argument("--split", default="test", choices=["train", "test"])
    parser.add_argument("--limit", type=int, help="only the first so many images")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    for transfer in arguments.transfers:
        for run in arguments.runs:
            method, *assignments = run.split(",")
            settings = dict(assignment.split("=") for assignment in assignments)
            scores, seconds = measure(transfer, arguments.split, arguments.limit, method, arguments.seeds, **settings)
            print(
                f"{transfer} {run}: {' / '.join(f'{value:.1f}' for value in scores)} ({seconds:.1f} s each)", flush=True
            )


if __name__ == "__main__":
    main()
