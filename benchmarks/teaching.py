"""What a few strokes teach: python -m benchmarks.teaching [--split train] [--strokes 3 10 30] [--plot FILE] [SETS]

The simulated user marks the first three images, on the untaught default's masks. The next five are scored. Tubular
images are resized to 384² first. Results are kept in --cache, so that a run that was cut off goes on.
"""

import argparse
import pickle
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import napari_tta as tta
from benchmarks.common import DATA, model, row
from benchmarks.simulated_user import with_strokes
from napari_tta.analysis.overlap import cl_dice, mean_dice
from napari_tta.analysis.topology import betti_error
from napari_tta.io.marks import obeyed
from napari_tta.preprocessing.prepared import prepare
from napari_tta.training.examples import read_case, working_labels

SOURCES = {"octa_rossa": "larva", "dendrite_adult": "larva", "chase": "drive", "mscmr_lge": "acdc"}
MARKED, SCORED = 3, 5


class Transfer:
    """One checkpoint on one set. Masks, labels and marks are class indices of (planes, height, width)."""

    def __init__(self, name, split, cache):
        self.name, self.is_heart, self._cache = name, SOURCES[name] == "acdc", cache / f"{name}-{split}"
        card = {"size": 192, "normalize": "percentile"} if self.is_heart else {"size": 384, "normalize": "dtype"}
        self.model = model(SOURCES[name], **card)
        self.classes = self.model.card.classes
        files = zip(*(sorted((DATA / name / split / kind).iterdir()) for kind in ("images", "labels")), strict=True)
        self.images, self.labels = zip(*(self._case(*pair) for pair in list(files)[: MARKED + SCORED]), strict=True)

    def _case(self, image_path, label_path):
        image, labels = read_case(image_path, label_path)
        if self.is_heart:
            return image.arranged("ZYX"), labels.arranged("ZYX").data.astype(np.uint8)
        prepared = prepare(image, self.model.card, None)
        pixels = (255 * prepared.samples[0].permute(1, 2, 0)).round().byte().numpy()
        return pixels, working_labels(labels, prepared.grid, prepared.card)

    def kept(self, key, compute):
        path = self._cache.with_name(f"{self._cache.name}-{key}.pickle")
        if not path.exists():
            path.write_bytes(pickle.dumps(compute()))
        return pickle.loads(path.read_bytes())

    def adapter(self, source):
        return tta.Adapter(source, "tegda" if self.is_heart else "topotta")

    def scores(self, mask, index):
        """Dice and, of a tubular image, clDice and the Betti error."""
        label = self.labels[index]
        dice = 100 * mean_dice(mask.reshape(label.shape), label, self.classes)
        return [dice] if self.is_heart else [dice, 100 * cl_dice(mask > 0, label[0] > 0), betti_error(mask, label[0])]

    def marks(self, mask, index, strokes):
        label = self.labels[index]
        return with_strokes(mask.reshape(label.shape), label, strokes, self.classes).reshape(mask.shape)

    def on_marked_image(self, index):
        """The untaught mask, and with ten strokes: the scores of that, pasted and learnt; the seconds for the two."""
        adapter = self.adapter(self.model)
        mask = adapter.adapt(self.images[index]).mask
        marks, start = self.marks(mask, index, 10), time.process_time()
        run = adapter.redo(marks=marks)
        pasted, obeying = run.mask, time.process_time() - start
        learnt, learning = run.finish().mask, time.process_time() - start
        assert np.array_equal(pasted, obeyed(mask, marks, range(self.classes)))
        return mask, [self.scores(one, index) for one in (mask, pasted, learnt)], (obeying, learning)

    def on_other_images(self, masks, strokes):
        """The mean scores through the default preset, and the seconds that teaching took."""
        examples = [(self.images[index], self.marks(mask, index, strokes)) for index, mask in enumerate(masks)]
        start = time.process_time()
        taught = tta.teach(self.model, examples) if strokes else self.model
        seconds, adapter = time.process_time() - start, self.adapter(taught)
        others = range(MARKED, len(self.images))
        return np.mean([self.scores(adapter.adapt(self.images[one]).mask, one) for one in others], axis=0), seconds


def cell(values):
    return " / ".join(f"{value:.1f}" for value in values)


def plot(curves, path):
    from matplotlib.figure import Figure

    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(*zip(*sorted(curve.items()), strict=True), marker="o", label=f"{SOURCES[name]} → {name}")
    axes.set(xlabel="Strokes on each of three images", ylabel="Dice on five other images (%)")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SOURCES))
    parser.add_argument("--split", default="test")
    parser.add_argument("--strokes", type=int, nargs="+", default=[10])
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    cache, curves = options.cache or Path(tempfile.mkdtemp()), {}
    for name in options.sets:
        one = Transfer(name, options.split, cache)
        masks, scores, seconds = zip(
            *(one.kept(f"marked{index}", partial(one.on_marked_image, index)) for index in range(MARKED)), strict=True
        )
        row(name, "marked: untaught, pasted, learnt", *map(cell, np.mean(scores, axis=0)), *np.median(seconds, axis=0))
        for strokes in (0, *options.strokes) if len(one.images) > MARKED else ():
            scores, seconds = one.kept(f"strokes{strokes}", partial(one.on_other_images, masks, strokes))
            row(name, f"others, {strokes} strokes", cell(scores), seconds)
            curves.setdefault(name, {})[strokes] = scores[0]
    if options.plot:
        plot(curves, options.plot)


if __name__ == "__main__":
    main()
