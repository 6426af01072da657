"""The bundled models on the inputs' own grids, unadapted and by default: python -m benchmarks.bundled"""

import numpy as np

import napari_tta as tta
from benchmarks.common import DATA, row
from napari_tta.io.pairing import pair_files
from napari_tta.metrics.overlap import cl_dice, dice
from napari_tta.metrics.topology import count_components
from napari_tta.training.examples import read_case

FIRST = 4
SETS = {
    "fundus": ("chase/test", "drive/test", "hrf/full_size"),
    "neurites": ("dendrite_adult/test", "dendrite_larva/test", "octa_rossa/test"),
}


def scores(mask, truth):
    return 100 * dice(mask, truth), 100 * cl_dice(mask, truth), count_components(mask)


if __name__ == "__main__":
    row("Model", "Images", "Unadapted", "`default`", "True components")
    for name, folders in SETS.items():
        adapter = tta.Adapter(tta.load_model(name))
        for folder in folders:
            found = []
            for pair in pair_files(DATA / folder / "images", DATA / folder / "labels")[:FIRST]:
                image, labels = read_case(*pair)
                steps, truth = adapter.adapt(image).steps, labels.data > 0
                found.append([scores(mask, truth) for mask in (steps[0].mask > 0, steps[-1].mask > 0, truth)])
            before, after, true = np.mean(found, axis=0)
            row(name, folder, *("{:.1f} / {:.1f} / {:.0f}".format(*one) for one in (before, after)), round(true[2]))
