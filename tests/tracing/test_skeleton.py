"""The sparse pixel set and its thinning, against SciPy and scikit-image on random masks."""

import numpy as np
import pytest
from scipy import ndimage

import napari_tta as tta
from napari_tta.analysis.topology import betti_numbers, count_components
from napari_tta.analysis.tracing.pixels import PixelSet
from napari_tta.analysis.tracing.thinning import skeleton_of


def dense(pixels):
    mask = np.zeros(pixels.shape, bool)
    mask[tuple(pixels.coordinates(pixels.keys).T)] = True
    return mask


def random_masks(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        shape = random.integers(2, 14, 3) if random.random() < 0.5 else random.integers(2, 50, 2)
        noise = ndimage.gaussian_filter(random.normal(size=shape), random.choice([0, 0.7, 1.5]))
        yield noise > np.quantile(noise, random.uniform(0.1, 0.9)), random.choice([0.5, 1, 1, 3], len(shape))


def test_thinning_keeps_every_piece_loop_and_cavity():
    for mask, spacing in random_masks(30):
        pixels = PixelSet.of(mask)
        skeleton = dense(skeleton_of(pixels, spacing))
        assert betti_numbers(skeleton) == betti_numbers(mask)
        assert not (skeleton & ~mask).any()
        assert pixels.count_pieces() == count_components(mask)


def test_only_holes_are_filled_and_in_a_volume_all_of_them():
    for mask, _ in random_masks(30):
        filled, whole = dense(PixelSet.of(mask).without_pinholes()), ndimage.binary_fill_holes(mask)
        assert (mask <= filled).all() and (filled <= whole).all()
        assert mask.ndim == 2 or (filled == whole).all()


@pytest.mark.filterwarnings("error")
def test_any_mask_gives_consistent_tables_and_a_valid_swc():
    for mask, spacing in random_masks(30):
        graph = tta.trace(mask, spacing, image=mask * 1.0, root=[0] * mask.ndim, tubular=True)
        summary, branches = graph.summary, graph.branches
        assert summary["length"] == pytest.approx(branches["length"].sum())
        assert summary["branches"] == len(branches) == len(graph.paths)
        assert (branches["mask_diameter"] > 0).all() and not (branches["tortuosity"] < 0.999).any()
        assert 0 <= summary["loops"] <= betti_numbers(mask)[1]
        for _, text in graph.swc_texts():
            table = np.loadtxt(text.splitlines())
            children = table[table[:, 6] > 1]  # The first point is the soma.
            assert (children[:, 6] < children[:, 0]).all()
            steps = children[:, 2:5] - table[children[:, 6].astype(int) - 1, 2:5]
            assert np.linalg.norm(steps, axis=1).sum() == pytest.approx(summary["length"], rel=0.01)
