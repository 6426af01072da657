"""The bundled models on the inputs' own grids, unadapted and by default: python -m benchmarks.bundled [MODEL...]

It prints mean Dice / clDice / components, and the median error in % of what `trace` measures on the default's mask.
"""

import argparse

import numpy as np

import napari_tta as tta
from benchmarks.common import DATA, row
from napari_tta.analysis.overlap import cl_dice, dice
from napari_tta.analysis.topology import count_components
from napari_tta.io.pairing import pair_files
from napari_tta.models.sources.checkpoint import write_checkpoint
from napari_tta.training.examples import read_case

SETS = {
    "fundus": {"chase": "CHASE_DB1", "drive": "DRIVE"},
    "neurites": {"dendrite_adult": "adult dendrites", "dendrite_larva": "larval dendrites", "octa_rossa": "ROSSA"},
}
"""With their names on the card."""


def scores(mask, truth):
    return 100 * dice(mask, truth), 100 * cl_dice(mask, truth), count_components(mask)


def measures(mask):
    summary = tta.trace(mask, root=None, tubular=True).summary
    return np.array([summary["length"], summary["branch_points"]])


def evaluated(adapter, folder, count):
    """The mean scores unadapted and adapted, and the median errors."""
    found, errors = [], []
    for pair in pair_files(folder / "images", folder / "labels")[:count]:
        image, labels = read_case(*pair)
        steps, truth = adapter.adapt(image).steps, labels.data > 0
        found.append([scores(step.mask > 0, truth) for step in (steps[0], steps[-1])])
        errors.append(100 * (measures(steps[-1].mask > 0) / measures(truth) - 1))
    return *np.mean(found, axis=0), np.median(errors, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SETS))
    parser.add_argument("--split", default="test")
    parser.add_argument("--images", type=int, default=8, help="how many of each set")
    parser.add_argument("--save", action="store_true", help="write the unadapted scores into the models' cards")
    options = parser.parse_args()
    row("Model", "Images", "Unadapted", "`default`", "Length", "Branch points")
    for name in options.models:
        model, for_card = tta.load_model(name), []
        for folder, title in SETS[name.partition("-")[0]].items():
            *both, errors = evaluated(tta.Adapter(model), DATA / folder / options.split, options.images)
            cells = ["{:.1f} / {:.1f} / {:.0f}".format(*one) for one in both]
            row(name, title, *cells, *(f"{error:+.0f}" for error in errors))
            for_card.append(f"{title} {both[0][0]:.1f} / {both[0][1]:.1f}")
        if options.save:
            text = f"Dice / clDice, unadapted, on {options.images} {options.split} images each: {'; '.join(for_card)}."
            write_checkpoint(model.path, model.module.state_dict(), model.card.changed(scores=text))
