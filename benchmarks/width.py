"""Every feature through the API and the command line, on a small input and a large one: python -m benchmarks.width"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import napari_tta as tta
from benchmarks.common import DATA, checkpoint, row, timed
from napari_tta.analysis.distance import hd95
from napari_tta.analysis.overlap import cl_dice
from napari_tta.analysis.topology import betti_error
from napari_tta.engine import export
from napari_tta.io.files import read_image
from napari_tta.io.labels import read_labels

INPUTS = {
    "320² OCTA": ("neurites", "native", "topotta", "octa_rossa/test/{}/201.png", "201.png"),
    "3504×2336 photo": ("fundus", None, "topotta", "hrf/full_size/{}/01_dr.JPG", "01_dr.png"),
    "480×480×15 MRI": (
        checkpoint("acdc"),
        192,
        "tegda",
        "mscmr_lge/test/{}/subject33_DE.nii.gz",
        "subject33_DE_manual.nii.gz",
    ),
}


def command(*arguments):
    subprocess.run(
        [Path(sys.executable).with_name("napari-tta"), *map(str, arguments)], check=True, capture_output=True
    )


def measure(source, size, method, file, label_name, out):
    image, labels = DATA / file.format("images"), (DATA / file.format("labels")).with_name(label_name)
    suffix, seconds = ".nii.gz" if image.suffix == ".gz" else ".tif", {}

    def do(name, work):
        result, seconds[name] = timed(work)
        return result

    adapter = do("Load the model", lambda: tta.Adapter(tta.load_model(source, size=size), method))
    scan = do("Read the image", lambda: read_image(image))
    run = do("Prepare it", lambda: adapter.start(scan))
    step = do("Adapt", lambda: list(run)[-1])
    mask = do("Mask", lambda: step.mask) > 0
    do("ADIC", lambda: step.quality)
    do("Heat map", lambda: step.heat_map)
    do("Other overlays", lambda: (step.foreground, step.change, step.pseudo_breaks, step.hard_image))
    do("Export the mask", lambda: export.save_mask(step, out / f"mask{suffix}"))
    do("Export the probability", lambda: export.save_probability(step, out / f"probability{suffix}"))
    do("Export the checkpoint", lambda: export.save_checkpoint(step, out / "adapted.safetensors"))
    truth = read_labels(labels).data > 0
    do("Metrics", lambda: (cl_dice(mask, truth), betti_error(mask, truth), hd95(mask, truth, (1,) * mask.ndim)))
    sized = ["--size", size] if size else []
    do(
        "`adapt`",
        lambda: command("adapt", image, "--model", source, "--method", method, "--out", out / "masks", *sized),
    )
    do("`evaluate`", lambda: command("evaluate", out / f"mask{suffix}", labels))
    return seconds


def main():
    tta.load_model("fundus")  # Imports are timed with the commands.
    columns = []
    for options in INPUTS.values():
        with TemporaryDirectory() as folder:
            columns.append(measure(*options, Path(folder)))
    row("Seconds", *INPUTS)
    for name in columns[0]:
        row(name, *(column[name] for column in columns))
    row("`--help`", timed(lambda: command("--help"))[1])
    row("`describe`", timed(lambda: command("describe", "fundus"))[1])
    with TemporaryDirectory() as folder:
        data, out = DATA / "octa_rossa/train", Path(folder, "model.safetensors")
        options = "--width", 16, "--epochs", 1, "--out", out
        row(
            "`train`, one epoch of 45 OCTA images",
            timed(lambda: command("train", data / "images", data / "labels", *options))[1],
        )


if __name__ == "__main__":
    main()
