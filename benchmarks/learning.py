"""What the default's gradient steps add: its last step against the source weights, with all else the same.

python -m benchmarks.learning [MODEL:DATA]... [--split train] [--count 4] [--set KEY=VALUE]...
"""

import argparse
import time
from dataclasses import replace

import numpy as np

import napari_tta as tta
from benchmarks.common import DATA, model, row
from benchmarks.zoo import TARGETS, is_cardiac, zoo_adapter
from napari_tta.cli.options import parse_assignments
from napari_tta.evaluation.comparison import Comparison
from napari_tta.evaluation.frames import frames_of, scoring_card
from napari_tta.evaluation.regions import Regions
from napari_tta.evaluation.scores import scores_of
from napari_tta.io.pairing import pair_files
from napari_tta.training.examples import read_case

SHIFTED = ("drive:chase", "chase:drive", "larva:dendrite_adult", "acdc:mscmr_lge")


def adapter_and_scoring(name, settings):
    """By the protocol of docs/accuracy.md. Without a scoring card, masks are scored on the image's own grid."""
    if name in TARGETS:
        return zoo_adapter(name, bare=False, **settings), None
    if is_cardiac(name):
        return tta.Adapter(model(name, size=192, normalize="percentile"), "tegda", **settings), None
    return tta.Adapter(model(name, size=384, normalize="dtype"), "topotta", **settings), scoring_card(384, 2)


def unlearned(run):
    """The source weights with the last step's statistics, views and clean-up."""
    last = run.steps[-1]
    return replace(last, _learned=last._learned.unlearned(run.method.network))


def measure(pair, split, count, settings):
    name, target = pair.split(":")
    adapter, scoring = adapter_and_scoring(name, settings)
    folder, table, seconds = DATA / target / split, [], []
    classes = set(adapter.model.card.mask_values[1:])
    regions = Regions.of(classes, classes, {})
    comparison = Comparison(adapter.model, [], regions, scoring, None, "cpu", "auto")
    for files in pair_files(folder / "images", folder / "labels")[:count]:
        image, labels = read_case(*files)
        start = time.process_time()
        run = adapter.adapt(image)
        assert run.mask.size
        seconds.append(time.process_time() - start)
        truth = frames_of(labels, regions, scoring)
        masks = [comparison._predicted(step, labels) for step in (unlearned(run), run.steps[-1])]
        scores = [list(scores_of(mask, truth, regions.groups, "", ""))[-1] for mask in masks]
        table.append([(one.dice, one.cldice, one.betti_error) for one in scores])
    before, after = np.mean(table, axis=0)
    cells = ["{:.1f} / {:.1f} / {:.0f}".format(*one) for one in (before, after)]
    row(pair, len(table), *cells, "{:+.1f} / {:+.1f}".format(*(after - before)), float(np.median(seconds)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="*", default=SHIFTED, metavar="MODEL:DATA")
    parser.add_argument("--split", default="test")
    parser.add_argument("--count", type=int, help="only the first so many images")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE", help="a setting, or the precision")
    options = parser.parse_args()
    row("Pair", "Images", "Without learning", "With it", "Gain", "CPU seconds")
    for wanted in options.pairs:
        measure(wanted, options.split, options.count, parse_assignments(options.set))
