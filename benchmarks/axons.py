"""`neurites` on sparse 3D axons, by centreline F1: python -m benchmarks.axons [--drawn]

A point of the mask's skeleton or of the true trace counts if the other has a point within 6 pixels.
"""

import argparse

import numpy as np
import tifffile
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.filters import threshold_otsu

import napari_tta as tta
from benchmarks.common import DATA, row
from napari_tta.analysis.topology import centrelines, count_components
from napari_tta.drawing.specimens import axon_stack, defocused_stack, log_uniform, photographed

TOLERANCE = 6
DIADEM_SLICE_SPACING = 3.03


def trace_points(path, slice_spacing):
    """Points at most a pixel apart along an SWC file's segments, as (Z, Y, X) in pixels."""
    table = np.loadtxt(path)
    nodes = dict(zip(table[:, 0], table[:, 4:1:-1] * [slice_spacing, 1, 1], strict=True))
    segments = [(nodes[node], nodes[parent]) for node, parent in table[:, [0, 6]] if parent in nodes]
    return np.concatenate([np.linspace(a, b, int(np.linalg.norm(a - b)) + 1, endpoint=False) for a, b in segments])


def centreline_scores(mask, points, slice_spacing):
    """F1, precision and recall, in %."""
    found = np.argwhere(centrelines(mask)) * [slice_spacing, 1, 1]
    if not len(found):
        return 0.0, 0.0, 0.0
    precision, recall = (
        100 * np.mean(KDTree(b).query(a)[0] <= TOLERANCE) for a, b in [(found, points), (points, found)]
    )
    return 2 * precision * recall / ((precision + recall) or 1), precision, recall


def diadem():
    """Nothing is trained or chosen on them, but the blur of OP_3 is why defocus is drawn."""
    for path in sorted((DATA / "axon_stack").glob("*.tif")):
        points = trace_points(path.with_suffix(".swc"), DIADEM_SLICE_SPACING)
        yield path.stem, tifffile.imread(path), points, DIADEM_SLICE_SPACING


def drawn():
    """Validation data: 8-bit stacks from dim to saturated, half of them with their background cut off."""
    for seed in range(16):
        rng, sharp = np.random.default_rng([12, seed]), seed < 6
        scene = axon_stack(rng) if sharp else defocused_stack(rng, (32, 256, 256))
        background = log_uniform(rng, 0.01, 0.1)
        photons = log_uniform(rng, 8, 60 if sharp else 200)
        image = photographed(rng, scene.light, photons, background, 0.3) - seed % 2 * 2 * background
        stack = (image * log_uniform(rng, 60, 400)).clip(0, 255).astype(np.uint8)
        yield f"{'sharp' if sharp else 'defocused'} {seed}", stack, scene.points, 3


def otsu(stack):
    smooth = ndimage.gaussian_filter(stack.astype(np.float32), (0.5, 1, 1))
    return smooth > threshold_otsu(smooth.ravel())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drawn", action="store_true", help="on drawn stacks instead of DIADEM's")
    parser.add_argument("--model", default="neurites")
    options = parser.parse_args()
    adapter = tta.Adapter(tta.load_model(options.model))
    row("Stack", "Smoothing and Otsu", "Step 0", "`default`", "Its precision", "Its recall", "Its pieces")
    for name, stack, points, spacing in drawn() if options.drawn else diadem():
        steps = adapter.adapt(stack, "ZYX").steps
        masks = otsu(stack), steps[0].mask > 0, steps[-1].mask > 0
        baseline, before, after = (centreline_scores(mask, points, spacing) for mask in masks)
        row(name, baseline[0], before[0], *after, count_components(masks[-1]))
