"""The bundled models on the inputs' own grids, unadapted and by default: python -m benchmarks.bundled"""

import argparse

import numpy as np

import napari_tta as tta
from benchmarks.common import DATA, row
from napari_tta.analysis.overlap import cl_dice, dice
from napari_tta.analysis.topology import count_components
from napari_tta.io.pairing import pair_files
from napari_tta.models.sources.checkpoint import write_checkpoint
from napari_tta.training.examples import read_case

FIRST = 8
SETS = {
    "fundus": {"chase/test": "CHASE_DB1", "drive/test": "DRIVE", "hrf/full_size": None},
    "neurites": {
        "dendrite_adult/test": "adult dendrites",
        "dendrite_larva/test": "larval dendrites",
        "octa_rossa/test": "ROSSA",
    },
}
"""With their names on the card. The full-size photo stays off it, since its reduced copy was trained on."""


def scores(mask, truth):
    return 100 * dice(mask, truth), 100 * cl_dice(mask, truth), count_components(mask)


def mean_scores(adapter, folder):
    """Unadapted, adapted and true."""
    found = []
    for pair in pair_files(DATA / folder / "images", DATA / folder / "labels")[:FIRST]:
        image, labels = read_case(*pair)
        steps, truth = adapter.adapt(image).steps, labels.data > 0
        found.append([scores(mask, truth) for mask in (steps[0].mask > 0, steps[-1].mask > 0, truth)])
    return np.mean(found, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true", help="write the unadapted scores into the models' cards")
    save = parser.parse_args().save
    row("Model", "Images", "Unadapted", "`default`", "True components")
    for name, folders in SETS.items():
        model, for_card = tta.load_model(name), []
        for folder, title in folders.items():
            before, after, true = mean_scores(tta.Adapter(model), folder)
            row(name, folder, *("{:.1f} / {:.1f} / {:.0f}".format(*one) for one in (before, after)), round(true[2]))
            for_card += [f"{title} {before[0]:.1f} / {before[1]:.1f}"] if title else []
        if save:
            text = f"Dice / clDice, unadapted, on {FIRST} test images each at their own size: {'; '.join(for_card)}."
            write_checkpoint(model.path, model.module.state_dict(), model.card.changed(scores=text))
