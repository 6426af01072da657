"""Strangers' checkpoints, with their true cards and as bare files, by Dice on each image's own grid.

python -m benchmarks.zoo dice|time [--split train] [--only MODEL]
"""

import argparse
import json
import time
from functools import cache

import numpy as np

import napari_tta as tta
from benchmarks.common import DATA, ROOT, row
from napari_tta.analysis.overlap import mean_dice
from napari_tta.io.pairing import pair_files
from napari_tta.training.examples import read_case

ZOO = ROOT / "checkpoints" / "zoo"
TARGETS = {
    "drive_instance": ("drive", "chase"),
    "hrf_group": ("drive", "chase"),
    "chase_imagenet": ("chase", "drive"),
    "rossa_raw": ("octa_rossa", "dendrite_adult"),
    "larva_instance": ("dendrite_larva", "dendrite_adult"),
    "larva_minmax": ("dendrite_larva", "dendrite_adult", "octa_rossa"),
    "acdc_instance": ("acdc", "mscmr_lge"),
    "acdc_minmax": ("acdc", "mscmr_lge"),
}
PAIRS = [(name, target) for name, targets in TARGETS.items() for target in targets]


def is_cardiac(name):
    return name.startswith("acdc")


def zoo_adapter(name, method=None, *, bare, **settings):
    card = {} if bare else json.loads((ZOO / "cards.json").read_text())[name]["card"]
    if not bare:
        card["size"] = card["size"] or "native"
    method = method or ("tegda" if is_cardiac(name) else "topotta")
    return tta.Adapter(tta.load_model(ZOO / f"{name}.pth", **card), method, **settings)


@cache
def cases(target, split, count):
    folder = DATA / target / split
    return [read_case(*pair) for pair in pair_files(folder / "images", folder / "labels")[:count]]


def cases_for(name, target, split):
    return cases(target, split, 3 if is_cardiac(name) else 2)


def dice_of(step, labels):
    classes = step.card.classes
    return 100 * mean_dice(step.mask, labels.data > 0 if classes == 2 else labels.data, classes)


def dice(pairs, split):
    row("Pair", "`source`", "`ptbn`", "`default`, true card", "`default`, bare", "Zooms", "Verdicts, bare")
    table = []
    for name, target in pairs:
        data, scores = cases_for(name, target, split), []
        for method, bare in (("source", False), ("ptbn", False), (None, False), (None, True)):
            try:
                adapter = zoo_adapter(name, method, bare=bare)
            except tta.TTAError:  # PTBN needs batch norms.
                scores.append(np.nan)
                continue
            runs = [adapter.adapt(image) for image, _ in data]
            scores.append(
                np.mean([dice_of(run.steps[-1], labels) for run, (_, labels) in zip(runs, data, strict=True)])
            )
        table.append(scores)
        zooms, verdicts = [f"{run.chosen_card['zoom']:.2g}" for run in runs], [run.verdict for run in runs]
        row(
            f"{name} > {target}",
            *(f"{one:.1f}".replace("nan", "") for one in scores),
            *map(", ".join, (zooms, verdicts)),
        )
    row("Mean", *(f"{one:.1f}".replace("nan", "") for one in np.mean(table, axis=0)))


def cpu_seconds(adapter, image):
    adapter.reset()
    start = time.process_time()
    result = adapter.adapt(image)
    assert result.mask.size and result.quality >= 0
    return time.process_time() - start, result


def cost(pairs, split):
    """Against a run that is told the size and range which `auto` arrives at."""
    row("Pair", "Seconds when stated", "With `auto`, times as long", "In a study")
    for name, target in pairs:
        image, adapter = cases_for(name, target, split)[0][0], zoo_adapter(name, bare=True)
        chosen = cpu_seconds(adapter, image)[1].chosen_card  # Also warms up.
        stated = tta.Adapter(tta.load_model(ZOO / f"{name}.pth", **chosen), adapter.method)
        plain, first = (cpu_seconds(one, image)[0] for one in (stated, adapter))
        adapter.calibrate([image])
        row(f"{name} > {target}", plain, first / plain, cpu_seconds(adapter, image)[0] / plain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["dice", "time"])
    parser.add_argument("--split", default="test")
    parser.add_argument("--only", action="append", metavar="MODEL", help="only this model's pairs")
    options = parser.parse_args()
    wanted = [pair for pair in PAIRS if pair[0] in (options.only or TARGETS)]
    {"dice": dice, "time": cost}[options.what](wanted, options.split)
