"""The errors and the speed of tracing: python -m benchmarks.tracing [tubes references shapes speed models]"""

import argparse
import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import neurom
import numpy as np

import napari_tta as tta
from benchmarks.common import DATA, row
from napari_tta.io.files import read_image
from napari_tta.io.labels import read_labels
from napari_tta.io.pairing import pair_files
from tests.tubes import drawn_trace, photographed, tube

ANGLES, LENGTH = 12, 150
TUBES = {(1, 1): (2, 3, 4, 5, 8, 15, 25), (1, 1, 1): (3, 4, 8), (3, 1, 1): (4, 6, 9, 14)}
DIADEM = {"OP_1": (48, 49), "OP_3": (13, 14), "OP_4": (60, 61)}
DIADEM_SPACING = (3.03, 1, 1)
SETS = {"fundus": ("chase", "drive"), "neurites": ("dendrite_larva", "dendrite_adult", "octa_rossa")}
SHAPES = ("acdc", "mscmr_lge", "brats_2mm", "hippocampus", "vessels_2photon", "octa_3d", *sum(SETS.values(), ()))
FIRST = 5


def error(found, true):
    return 100 * (found / true - 1)


def pairs(name):
    return pair_files(DATA / name / "test/images", DATA / name / "test/labels")[:FIRST]


def tubes():
    row("Spacing", "Diameter", "Length", "Diameter from the mask", "Diameter from the image")
    random = np.random.default_rng(2027)
    for spacing, diameters in TUBES.items():
        errors = {diameter: [] for diameter in diameters}
        for diameter in diameters * ANGLES:
            mask = tube(LENGTH, diameter, spacing, random)
            graph = tta.trace(mask, spacing, image=photographed(mask, spacing, random))
            found = (graph.summary["length"], graph.branches["mask_diameter"].mean(), graph.summary["mean_diameter"])
            errors[diameter].append(error(np.array(found), (LENGTH, diameter, diameter)))
        for diameter, each in errors.items():
            row(spacing, diameter, *(f"{min(one):+.1f} to {max(one):+.1f}" for one in np.transpose(each)))


def references():
    row("Trace", "Length", "Error", "Branch points", "Tips", "NeuroM's length against ours")
    cases = [("TreeV", DATA / "traces/TreeV.tif", None, 569.35, (160, 70), (15, 16))]
    for name, counts in DIADEM.items():
        mask, length, root = drawn_trace(np.loadtxt(DATA / f"axon_stack/{name}.swc"), DIADEM_SPACING)
        cases.append((name, mask, DIADEM_SPACING, length, root, counts))
    for name, mask, spacing, length, root, counts in cases:
        graph = tta.trace(mask, spacing, root=root)
        with TemporaryDirectory() as folder:
            theirs = neurom.get("total_length", neurom.load_morphology(*graph.save(Path(folder, "trace.swc"))))
        ours = graph.summary["length"]
        found = (f"{graph.summary[key]} of {true}" for key, true in zip(("branch_points", "tips"), counts, strict=True))
        row(name, f"{ours:.0f} of {length:.0f}", f"{error(ours, length):+.1f}", *found, f"{error(theirs, ours):+.2f}")


def shapes():
    row("Labels", "Classes", "Judged tubular", "With a soma")
    for name in SHAPES:
        traces = [one for _, labels in pairs(name) for one in tta.trace(labels).traces]
        row(name, len(traces), sum(one.is_tubular for one in traces), sum(bool(one.lines.roots) for one in traces))


def speed():
    def megabytes(key):
        return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) / 1000

    plane = read_labels(pairs("dendrite_larva")[0][1]).data > 0
    axon = drawn_trace(np.loadtxt(DATA / "axon_stack/OP_1.swc"), DIADEM_SPACING)[0][:60, :512, :512]
    axon = np.pad(axon, [(0, wanted - side) for wanted, side in zip((60, 512, 512), axon.shape, strict=True)])
    vessels = read_labels(pairs("vessels_2photon")[0][1]).data > 0
    vessels = np.concatenate([vessels, vessels[::-1], vessels])[:60]
    row("Mask", "Shape", "Foreground pixels", "CPU seconds", "MB beyond the mask")
    tta.trace(plane)
    for name, mask in (("Dendrites", plane), ("Axon", axon), ("Vessels", vessels)):
        more = (10, 1) if mask.ndim == 2 else (1, 5, 2)
        wider = (10, 10) if mask.ndim == 2 else more
        padded = np.pad(mask, [(0, side * (times - 1)) for side, times in zip(mask.shape, wider, strict=True)])
        for title, one in ((name, mask), ("in empty space", padded), ("ten times over", np.tile(mask, more))):
            Path("/proc/self/clear_refs").write_text("5")  # Linux then counts the peak afresh.
            before, start = megabytes("VmRSS"), time.process_time()
            tta.trace(one, DIADEM_SPACING if one.ndim == 3 else None).summary  # noqa: B018
            seconds, peak = time.process_time() - start, megabytes("VmHWM") - before
            row(title, "×".join(map(str, one.shape)), np.count_nonzero(one), seconds, math.ceil(peak))


def models():
    """Medians of the signed and the absolute error of the default mask against the label, both traced alike."""
    row("Model", "Images", "Length", "Branch points", "Diameter from the mask", "Diameter from the image")
    for model, names in SETS.items():
        adapter = tta.Adapter(tta.load_model(model))
        for name in names:
            errors = []
            for path, labels in pairs(name):
                image = read_image(path)
                masks = adapter.adapt(image).mask, read_labels(labels).data > 0
                errors.append(error(*(totals(mask, image) for mask in masks)))
            row(model, name, *(f"{np.median(one):+.0f} / {np.median(abs(one)):.0f}" for one in np.transpose(errors)))


def totals(mask, image):
    alone, seen = tta.trace(mask).summary, tta.trace(mask, image=image).summary
    return np.array([alone["length"], alone["branch_points"], alone["mean_diameter"], seen["mean_diameter"]])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tubes, references, shapes, speed, models)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    for name in parser.parse_args().parts or parts:
        parts[name]()
