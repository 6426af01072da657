"""Time and memory at native resolution, on large inputs and on a tenth of each: python -m benchmarks.large"""

import argparse
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil

import napari_tta as tta
from benchmarks.common import DATA, model, row, timed
from napari_tta.analysis.overlap import dice
from napari_tta.io.files import read_image

CASES = {
    "image": ("larva", "topotta", "dendrite_adult/train/images/Adults_10_m.png", [(2592, 2592), (8192, 8192)]),
    "volume": ("acdc", "tegda", "mscmr_lge/train/images/subject1_DE.nii.gz", [(26, 512, 512), (256, 512, 512)]),
}


def filled(file, shape):
    """A real image, mirrored until it has the shape. Noise keeps every tile from being skipped as blank."""
    scan = read_image(DATA / file).arranged("ZYX")
    data = scan.data[tuple(map(slice, shape))]
    data = np.pad(data, [(0, wanted - side) for wanted, side in zip(shape, data.shape, strict=True)], mode="symmetric")
    return data | np.random.default_rng(0).integers(0, 2, shape, np.uint8).astype(data.dtype)


def measure(name, shape):
    """In a process of its own, whose peak memory is this run's."""
    checkpoint, method, file, _ = CASES[name]
    adapter, image = tta.Adapter(model(checkpoint), method), filled(file, shape)
    before = psutil.Process().memory_info().rss
    result, adapting = timed(lambda: adapter.adapt(image))
    (mask, _), predicting = timed(lambda: (result.mask, result.quality))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return adapting, predicting, 1e6 * (adapting + predicting) / image.size, (peak - before - mask.nbytes) / 1e9


def tiles_against_whole():
    """One adapted model, with its routers and its statistics, on tiles and on the whole image."""
    result = tta.Adapter(model("larva", size=768), views=1, tile=512).adapt(DATA / CASES["image"][2])
    step, space = result.steps[-1], result._batched
    outcome, batch = step._learned.last, space.batch(space.layout.batches[0], step._learned.policy)
    patches = batch.statistics(outcome.weights, outcome.rewiring), outcome.rewiring((((0.0, 1.0),) * 2,))
    whole = space.network.logits(space.samples.to(batch.images.device), outcome.weights, *patches).softmax(dim=1).cpu()
    return dice(whole[0, 1].numpy() > 0.5, step.working_foreground[0, 0].numpy() > 0.5), sum(
        map(len, space.layout.batches)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    print("Dice of tiled against whole: {:.4f}, on {} tiles".format(*tiles_against_whole()))
    row("Input", "Adapting, s", "Mask and ADIC, s", "s per megapixel", "GB beyond input and mask")
    for name in parser.parse_args().cases:
        for shape in CASES[name][3]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                row("×".join(map(str, shape)), *pool.submit(measure, name, shape).result())


if __name__ == "__main__":
    main()
