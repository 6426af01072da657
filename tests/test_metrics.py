import numpy as np
import pytest
import SimpleITK
import torch
from monai.metrics import compute_dice, compute_hausdorff_distance
from scipy import ndimage

from napari_tta.analysis.distance import hd95
from napari_tta.analysis.overlap import cl_dice, dice
from napari_tta.analysis.topology import betti_error, betti_numbers, count_components, is_bridged, keep_thin_structures
from napari_tta.preprocessing.resampling import area_resize


def line(start=0, stop=40, rows=slice(10, 11)):
    mask = np.zeros((21, 40), bool)
    mask[rows, start:stop] = True
    return mask


def test_overlaps_of_half_a_line():
    assert dice(line(0, 20), line()) == pytest.approx(2 / 3)
    assert cl_dice(line(0, 20), line()) == pytest.approx(2 / 3)
    assert dice(line(0, 0), line(0, 0)) == cl_dice(line(0, 0), line(0, 0)) == 1
    assert dice(line(0, 0), line()) == cl_dice(line(0, 0), line()) == 0


def test_betti_error_counts_components_and_loops():
    ring = line(5, 20, slice(3, 15)) & ~line(6, 19, slice(4, 14))
    assert betti_error(ring, line()) == 1
    assert betti_error(ring | line(25, 30) | line(33, 36), line()) == 3


def test_a_thin_diagonal_survives_shrinking_in_one_piece():
    coverage = area_resize(np.eye(200, dtype=np.float32)[None, None], (37, 37))[0, 0]
    assert not (coverage > 0.5).any()
    assert count_components(keep_thin_structures(coverage)) == 1


@pytest.mark.parametrize(
    ("found", "bridged"),
    [(line(), True), (line(rows=slice(11, 12)), True), (line(0, 19) | line(20, 40), False), (line(0, 0), False)],
)
def test_a_window_is_bridged_only_by_one_piece(found, bridged):
    assert is_bridged(line(rows=slice(9, 12)), found, (10, 20)) is bridged


def blobs(shape, seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.0) > 0


def test_betti_numbers_of_solids():
    z, y, x = np.indices((25, 25, 25)) - 12
    radius, torus = np.sqrt(x**2 + y**2 + z**2), np.hypot(np.hypot(x, y) - 8, z) < 3
    ball, shell = radius < 4, (radius > 8) & (radius < 11)
    assert betti_numbers(ball) == (1, 0, 0)
    assert betti_numbers(torus) == (1, 1, 0)
    assert betti_numbers(shell | ball) == (2, 0, 1)
    assert betti_numbers(torus & (np.hypot(np.hypot(x, y) - 8, z) > 1)) == (1, 2, 1)
    assert betti_numbers(z == 0) == (1, 0, 0)  # A wall across the volume encloses nothing.
    assert betti_numbers(radius < 0) == (0, 0, 0)
    assert betti_error(shell | ball, torus) == 3


@pytest.mark.parametrize("shape", [(60, 50), (20, 22, 24)])
def test_components_and_holes_agree_with_simpleitk(shape):
    def pieces(mask, by_corners):
        image = SimpleITK.GetImageFromArray(mask.astype(np.uint8))
        return SimpleITK.GetArrayFromImage(SimpleITK.ConnectedComponent(image, by_corners)).max()

    mask = blobs(shape, 0) | blobs(shape, 1)
    numbers = betti_numbers(mask)
    assert numbers[0] == pieces(mask, True)
    assert numbers[-1] == pieces(~np.pad(mask, 1), False) - 1 > 0


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_cl_dice_of_half_a_tube(width):
    tube = np.zeros((10, 10, 104), bool)
    tube[3 : 3 + width, 3 : 3 + width, 2:102] = True
    assert cl_dice(tube, tube) == 1
    assert cl_dice(tube & (np.arange(104) < 52), tube) == pytest.approx(2 / 3, abs=0.01)


def test_hd95_is_in_physical_units_and_ignores_a_stray_pixel():
    moved = line(rows=slice(13, 14))
    assert hd95(moved, line(), (0.5, 7)) == 1.5
    assert hd95(moved | line(0, 1, slice(20, 21)), line(), (0.5, 7)) == 1.5


def test_hd95_of_a_missed_structure_is_the_diagonal():
    empty = line(0, 0)
    assert hd95(empty, empty, (1, 1)) == 0
    assert hd95(empty, line(), (2, 1)) == hd95(line(), empty, (2, 1)) == pytest.approx(np.hypot(42, 40))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("shape", "spacing"), [((60, 50), (0.7, 1.3)), ((12, 22, 24), (5.0, 1.0, 1.25))])
def test_dice_and_hd95_agree_with_monai(shape, spacing):
    masks = blobs(shape, 1) & (np.arange(shape[-1]) < 15), blobs(shape, 2)
    tensors = [torch.from_numpy(mask)[None, None] for mask in masks]
    expected = compute_hausdorff_distance(*tensors, include_background=True, percentile=95, spacing=spacing)
    assert hd95(*masks, spacing) == pytest.approx(expected.item(), rel=1e-5)
    assert dice(*masks) == pytest.approx(compute_dice(*tensors).item())
