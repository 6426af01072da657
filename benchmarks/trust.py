"""Can the default be trusted without labels? The verdict and ADIC against Dice, the heat map, and a long stream.

python -m benchmarks.trust verdict|quality|stream
"""

import argparse
import itertools
from dataclasses import replace

import numpy as np
from scipy import ndimage, stats

import napari_tta as tta
from benchmarks.common import DATA, model, row
from benchmarks.zoo import PAIRS, cases_for, dice_of, zoo_adapter
from napari_tta.analysis.overlap import mean_dice
from napari_tta.io.pairing import pair_files
from napari_tta.training.examples import read_case, working_labels

TARGETS = {
    "drive": ("chase", "drive"),
    "chase": ("drive", "chase"),
    "larva": ("dendrite_adult", "dendrite_larva"),
    "acdc": ("mscmr_lge", "acdc"),
}
UNSUITED = [
    ("drive_instance", "octa_rossa"),
    ("chase_imagenet", "octa_rossa"),
    ("rossa_raw", "drive"),
    ("larva_minmax", "drive"),
]
"""Pairs of the zoo's models and images of another kind."""


def adapter(source, **settings):
    return tta.Adapter(
        model(source, size=192 if source == "acdc" else 384), "tegda" if source == "acdc" else "topotta", **settings
    )


def cases(target, split, count=None):
    folder = DATA / target / split
    return [read_case(*pair) for pair in pair_files(folder / "images", folder / "labels")[:count]]


def truth_and_dice(step, labels):
    card = step.card
    truth = working_labels(labels, step.image.grid, card)
    return truth, mean_dice(step.working_mask, truth, card.classes)


def areas_under_curve(step, truth):
    """Of the heat map and of the prediction's entropy, for wrong pixels within three of a structure."""
    mask, foreground = step.working_mask, step.working_foreground.numpy()
    near = ndimage.binary_dilation(mask > 0, np.ones((1, 7, 7)))
    heat = step.heat_map_on(step.image.grid.working())
    entropy = stats.entropy(np.concatenate([(1 - foreground.sum(1, keepdims=True)).clip(0), foreground], 1), axis=1)
    wrong = (mask != truth)[near]
    # Where the map is clear, it raises no doubt.
    doubts = [1 - np.nan_to_num(heat.reshape(mask.shape), nan=1)[near], entropy[near]]
    return [stats.mannwhitneyu(one[wrong], one[~wrong]).statistic / wrong.sum() / (~wrong).sum() for one in doubts]


def verdicts(name, target, calibrate, split, count):
    """The Dice and the verdict of step 0 and of the last step, for each image."""
    one = zoo_adapter(name, bare=True, calibrate=calibrate)
    for image, labels in cases_for(name, target, split)[:count]:
        first, *_, last = one.adapt(image).steps
        yield from ((dice_of(step, labels), step.verdict) for step in (first, last))


def verdict(split, count):
    """On bare checkpoints, with calibration and, so that many masks are poor, without."""
    results = [
        result
        for pair in [*PAIRS, *UNSUITED]
        for calibrate in (True, False)
        for result in verdicts(*pair, calibrate, split, count)
    ]
    row("Dice", "good", "check", "failed")
    for low, high in ((0, 30), (30, 70), (70, 101)):
        given = [word for dice, word in results if low <= dice < high]
        row(f"From {low}", *map(given.count, ("good", "check", "failed")))


def quality(split, count):
    results = []
    row("Transfer", "Dice", "ADIC", "AUROC of the heat map", "of entropy")
    for source, targets in TARGETS.items():
        for target in targets:
            one, areas = adapter(source), []
            for image, labels in cases(target, split, count):
                first, *_, last = one.adapt(image).steps
                for step in (first, last):
                    truth, dice = truth_and_dice(step, labels)
                    published = replace(step, settings=one.settings.changed(dropout_at="network", dropout_rate=0.5))
                    results.append((source, step.index, dice, {"default": step.quality} | published.estimates))
                areas.append(areas_under_curve(last, truth))
            mine = results[-2 * len(areas) + 1 :: 2]
            row(
                f"{source}→{target}",
                np.mean([r[2] for r in mine]),
                np.mean([r[3]["default"] for r in mine]),
                *np.mean(areas, 0),
            )
    groups = {"all": results, "adapted only": [r for r in results if r[1]]}
    groups |= {"tubular": [r for r in results if r[0] != "acdc"], "cardiac": [r for r in results if r[0] == "acdc"]}
    row("Pearson with Dice", *(f"{name} ({len(group)})" for name, group in groups.items()))
    for name in results[0][3]:
        row(name, *(np.corrcoef([r[2] for r in group], [r[3][name] for r in group])[0, 1] for group in groups.values()))


def stream(split, count):
    """200 images of other kinds and blank frames, and then the target."""
    kinds = [
        [image for image, _ in cases(name, "train")] for name in ("drive", "dendrite_adult", "chase", "octa_rossa")
    ]
    mixed = [
        image
        for group in zip(*map(itertools.cycle, kinds), [np.zeros((64, 64), np.uint8)] * 40, strict=False)
        for image in group
    ]
    hearts = [[image for image, _ in cases(name, "train")] for name in ("acdc", "hippocampus")]
    slices = [np.asarray(image.data)[..., image.data.shape[-1] // 2] for group in hearts for image in group]
    row("Transfer", "Dice with `continual` off", "on, after 200 images")
    for source, target, before in (("drive", "chase", mixed), ("acdc", "mscmr_lge", [*slices, *mixed[:115]])):
        scores = []
        for continual in (False, True):
            one = adapter(source, continual=continual)
            if continual:
                # At a smaller size, to save time: the updates are as many and as large.
                earlier = tta.Adapter(model(source, size=192), one.method, continual=True)
                for image in before:
                    earlier.adapt(image)
                one.resume(earlier.carried())
            scores.append(
                np.mean(
                    [
                        truth_and_dice(one.adapt(image).steps[-1], labels)[1]
                        for image, labels in cases(target, split, count)
                    ]
                )
            )
        row(f"{source}→{target}", *(f"{100 * score:.1f}" for score in scores))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["verdict", "quality", "stream"])
    parser.add_argument("--split", default="test")
    parser.add_argument("--count", type=int, help="only the first so many images of each set")
    arguments = parser.parse_args()
    {"verdict": verdict, "quality": quality, "stream": stream}[arguments.what](arguments.split, arguments.count)
