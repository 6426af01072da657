"""`trace` on drawn structures whose measures are known, and on reference traces."""

import os
import tracemalloc
from pathlib import Path

import neurom
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import napari_tta as tta
from tests.tubes import draw, drawn_trace, lines, neuron, photographed, tube

COUNTS = ("branch_points", "tips", "branches", "pieces", "loops")
FORK = lines((120, 120), ((110, 60), (60, 60)), ((60, 60), (20, 30)), ((60, 60), (20, 90)))
RING = np.abs(np.hypot(*np.indices((100, 100)) - 50) - 30) <= 2


def counts(mask, **options):
    summary = tta.trace(mask, **options).summary
    return tuple(summary[name] for name in COUNTS)


def data(name):
    if "NAPARI_TTA_DATA" not in os.environ:
        pytest.skip("needs NAPARI_TTA_DATA")
    return Path(os.environ["NAPARI_TTA_DATA"], "data", name)


@pytest.mark.parametrize(
    ("spacing", "diameter"),
    [((1, 1), 3), ((1, 1), 8), ((0.2, 0.2), 4), ((2, 1), 7), ((1, 1, 1), 4), ((3, 1, 1), 6), ((1, 1, 3), 10)],
)
def test_a_tube_at_any_angle_has_its_length_and_diameter(spacing, diameter):
    random, length = np.random.default_rng(1), 120 * min(spacing)
    for _ in range(3):
        mask = tube(length, diameter, spacing, random)
        summary = tta.trace(mask, spacing).summary
        assert summary["length"] == pytest.approx(length, rel=0.03)
        assert summary["mean_diameter"] == pytest.approx(diameter, rel=0.1)
        assert [summary[name] for name in COUNTS] == [0, 2, 1, 1, 0]
    seen = tta.trace(ndimage.binary_dilation(mask), spacing, image=photographed(mask, spacing, random)).summary
    assert seen["mean_diameter"] == pytest.approx(diameter, rel=0.1)


@pytest.mark.parametrize("width", [2, 4, 6, 8])
def test_a_bar_of_even_width_is_not_erased(width):
    mask = np.pad(np.ones((width, width, 200), bool), 3)
    assert tta.trace(mask).summary["length"] == pytest.approx(200, rel=0.03)


def test_a_dark_vessel_is_read_in_the_channel_that_shows_it():
    random = np.random.default_rng(0)
    mask = tube(100, 8, (1, 1), random)
    photo = np.stack([np.ones(mask.shape), 2 - photographed(mask, (1, 1), random), random.random(mask.shape)], axis=-1)
    summary = tta.trace(ndimage.binary_erosion(mask), image=photo).summary
    assert (summary["mean_diameter"], summary["diameter_from"]) == (pytest.approx(8, rel=0.1), "image")
    assert np.isnan(tta.trace(mask, image=np.ones(mask.shape)).summary["mean_diameter"])


@pytest.mark.parametrize("spacing", [(1, 1), (1, 1, 1), (2, 1, 1)])
def test_a_rough_edge_and_pinholes_make_no_branches(spacing):
    random = np.random.default_rng(0)
    mask = tube(100, 10, spacing, random)
    mask |= ndimage.binary_dilation(mask) & (random.random(mask.shape) < 0.25)
    mask &= ~(ndimage.binary_erosion(mask) & (random.random(mask.shape) < 0.04))
    assert counts(mask, spacing=spacing) == (0, 2, 1, 1, 0)
    assert tta.trace(mask, spacing).summary["length"] == pytest.approx(100, rel=0.05)


@pytest.mark.parametrize(("stands_out", "branches"), [(3, 1), (7, 1), (14, 3)])
def test_a_spur_shorter_than_its_trunk_is_wide_is_no_branch(stands_out, branches):
    mask = lines((60, 120), ((20, 10), (20, 110)), radius=4.4)
    mask[25 : 25 + stands_out, 59:62] = True
    assert tta.trace(mask).summary["branches"] == branches


@pytest.mark.parametrize("degrees", [90, 60, 40])
def test_a_crossing_of_thick_vessels_is_one_branch_point(degrees):
    arm = 70 * np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    mask = lines((180, 180), ((90, 20), (90, 160)), (90 - arm, 90 + arm), radius=5)
    assert counts(mask) == (1, 4, 4, 1, 0)
    assert tta.trace(mask).summary["length"] == pytest.approx(280, rel=0.03)


def test_an_end_at_the_border_or_at_a_regions_edge_is_no_tip():
    assert counts(FORK) == (1, 3, 3, 1, 0)
    assert counts(FORK[30:]) == (1, 1, 3, 1, 0)
    region = np.indices(FORK.shape)[0] >= 80
    summary = tta.trace(FORK, 2, region=region).summary
    assert (summary["tips"], summary["field_area"]) == (1, 4 * 40 * 120)
    assert summary["length_density"] == pytest.approx(61 / (4 * 40 * 120), rel=0.03)


@pytest.mark.parametrize("degrees", [10, 20, 35, 60])
def test_a_tube_that_leaves_at_a_slant_has_one_tip(degrees):
    way = 400 * np.array([-np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    assert counts(lines((70, 340), ((50, 20), np.add((50, 20), way)), radius=4)) == (0, 1, 1, 1, 0)


def test_a_density_is_over_the_field_of_view_only_where_there_is_one():
    disc = np.hypot(*np.indices(FORK.shape) - 59.5) < 58
    photo = np.where(FORK, 90, 150) * disc + 5
    assert tta.trace(FORK, image=photo).summary["field_area"] == pytest.approx(disc.sum(), rel=0.04)
    for other in (FORK * 200, photographed(FORK, (1, 1), np.random.default_rng(0)), np.pad(np.ones((108, 108)), 6)):
        assert tta.trace(FORK, image=other).summary["field_area"] == FORK.size


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("side", [0, 1, 12, 20])
def test_nothing_a_pixel_and_a_block_have_a_size_and_no_length(ndim, side, tmp_path):
    mask = np.zeros([20] * ndim, np.uint8)
    mask[(slice(side),) * ndim] = 255
    graph = tta.trace(mask, 2, unit="mm")
    assert [graph.summary[name] for name in ("length", *COUNTS)] == [0, 0, 0, 0, int(side > 0), 0]
    assert graph.summary["area" if ndim == 2 else "volume"] == (2 * side) ** ndim
    assert graph.summary.get("volume_ml") == ((2 * side) ** 3 / 1000 if ndim == 3 else None)
    assert graph.branches.empty and graph.sholl().empty and graph.tips.shape == (0, ndim)
    assert "length_mm" in pd.read_csv(*graph.save(tmp_path / "branches.csv"))


def test_a_slab_or_a_shell_is_no_tube():
    assert not tta.trace(np.ones((6, 50, 50))).summary["tubular"]
    shell = np.abs(np.linalg.norm(np.indices((30, 50, 50)) - np.reshape([0, 25, 25], (3, 1, 1, 1)), axis=0) - 20) < 2
    assert not tta.trace(shell).summary["tubular"]


def test_a_ring_is_one_loop():
    graph = tta.trace(RING)
    assert counts(RING) == (0, 0, 1, 1, 1)
    assert graph.summary["length"] == pytest.approx(2 * np.pi * 30, rel=0.01)
    assert graph.branches["tortuosity"].isna().all()


def test_a_root_gives_order_distance_and_a_sholl_profile():
    graph = tta.trace(FORK, 2, root=(112, 61))
    branches = graph.branches.sort_values("path_distance")
    assert branches["strahler_order"].tolist() == [2, 1, 1]
    np.testing.assert_allclose(branches["path_distance"], [100, 200, 200], rtol=0.02)
    assert graph.summary["tips"] == 2
    assert graph.sholl(40)[["radius", "crossings"]].to_numpy().tolist() == [[40, 1], [80, 1], [120, 2], [160, 2]]
    np.testing.assert_allclose(np.r_[graph.roots, graph.branch_points], [(110, 60), (60, 60)], atol=1)
    assert "strahler_order" not in tta.trace(FORK).branches


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_soma_is_found_and_is_neither_length_nor_branch_point(ndim):
    graph = tta.trace(neuron(ndim))
    assert [graph.summary[name] for name in ("somas", *COUNTS)] == [1, 0, 3, 3, 1, 0]
    assert graph.summary["length"] == pytest.approx(3 * 40, rel=0.05)
    assert graph.summary["mean_diameter"] == pytest.approx(3, rel=0.15)
    np.testing.assert_allclose(graph.roots[0, -2:], (60, 60), atol=1.5)
    assert set(graph.sholl(15)["crossings"]) == {3}


@pytest.mark.parametrize(
    ("mask", "root", "cuts"),
    [
        (FORK, None, 0),
        (FORK, (85, 60), 0),
        (FORK, (60, 60), 0),
        (RING, None, 1),
        (draw(RING.copy(), (50, 20), (50, 80), 2), (50, 50), 2),
        (neuron(2) | lines((120, 120), ((5, 5), (5, 40))), "soma", 0),
        (neuron(3), "soma", 0),
    ],
)
def test_neurom_opens_the_swc_and_finds_the_same_length(mask, root, cuts, tmp_path):
    graph = tta.trace(mask, 0.5, root=root)
    (file,) = graph.save(tmp_path / "cell.swc")
    assert neurom.get("total_length", neurom.load_morphology(file)) == pytest.approx(graph.summary["length"], rel=1e-3)
    assert f"narrowest place: {cuts}." in file.read_text(encoding="utf-8")


def test_a_loop_is_cut_where_it_is_narrowest(tmp_path):
    mask = lines((100, 100), ((20, 5), (20, 80)), ((20, 30), (70, 30)), ((20, 80), (70, 80)), radius=3)
    for start, stop, radius in ((30, 50, 3), (50, 60, 1), (60, 80, 3)):
        draw(mask, (70, start), (70, stop), radius)
    table = np.loadtxt(*tta.trace(mask, root=(20, 5)).save(tmp_path / "loop.swc"))
    np.testing.assert_allclose(table[~np.isin(table[:, 0], table[:, 6]), 2:4], [(55, 70)] * 2, atol=3)


def test_a_file_brings_its_spacing_and_its_order_of_axes(tmp_path):
    mask = lines((10, 20, 60), ((12, 8, 5), (12, 8, 55)), radius=3, spacing=(3, 1, 1))
    stored = nib.Nifti1Image(mask.T.astype(np.uint8), np.diag([0.5, 0.5, 1.5, 1]))
    stored.header.set_xyzt_units("mm")
    nib.save(stored, tmp_path / "mask.nii")
    graph = tta.trace(tmp_path / "mask.nii")
    assert (graph.summary["length"], graph.unit) == (pytest.approx(25, rel=0.03), "mm")
    np.testing.assert_allclose(sorted(graph.tips.tolist()), [(5, 8, 4), (55, 8, 4)], atol=1)
    np.testing.assert_allclose(np.loadtxt(*graph.save(tmp_path / "a.swc"))[:, 2:5].mean(axis=0), (15, 4, 6), atol=0.3)


def test_each_class_and_time_point_is_measured_apart(tmp_path):
    series = np.stack([FORK, np.roll(FORK, 9, axis=1), 0 * FORK]).astype(np.uint8)
    series[1, 100:, :20] = 7
    graph = tta.trace(series, axes="TYX", image=series)
    assert graph.summary["branches"].to_dict() == {(0, 1): 3, (0, 7): 0, (1, 1): 3, (1, 7): 0, (2, 1): 0, (2, 7): 0}
    assert graph.summary["area"][1, 7] == 400
    assert [path[0, 0] for path in graph.paths] == graph.branches["time"].tolist()
    np.testing.assert_allclose(graph.branch_points, [(0, 60, 60), (1, 60, 69)], atol=1)
    assert [file.name for file in graph.save(tmp_path / "a.swc")] == ["a_t0.swc", "a_t1.swc"]


def test_empty_space_takes_little_memory():
    mask = np.zeros((100, 600, 600), np.uint8)
    mask[2:5, 2:5, 2:50] = mask[-5:-2, -5:-2, -50:-2] = 1
    tta.trace(FORK)
    tracemalloc.start()
    pieces = tta.trace(mask).summary["pieces"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pieces == 2 and peak < mask.nbytes / 2


@pytest.mark.parametrize(
    ("mask", "options", "words"),
    [
        (FORK * 0.7, {}, "probability map"),
        (np.random.default_rng(0).integers(255, size=(40, 40)), {}, "looks like an image"),
        (np.dstack([FORK] * 3), {}, "colour"),
        (FORK[0], {}, "2 to 4 axes"),
        (FORK, {"spacing": (1, 0)}, "above 0"),
        (FORK[None].repeat(2, 0), {"spacing": (1, 1)}, "TYX"),
        (FORK, {"unit": "um"}, "also give the spacing"),
        (FORK, {"root": (500, 1)}, "within the mask"),
        (FORK, {"root": "left"}, "soma"),
        (FORK, {"image": RING}, "not the mask's"),
        (FORK, {"region": RING}, "does not fit"),
        (FORK, {"region": 0 * FORK}, "no pixel"),
        ("missing.tif", {}, "missing.tif"),
    ],
)
def test_bad_input_is_named(mask, options, words):
    with pytest.raises(tta.TTAError, match=words):
        tta.trace(mask, **options)


def test_snts_tree():
    summary = tta.trace(data("traces/TreeV.tif"), root=(160, 70)).summary
    assert summary["length"] == pytest.approx(569.35, rel=0.05)
    assert [summary[name] for name in ("branch_points", "tips", "branches", "strahler_order")] == [15, 16, 31, 5]


@pytest.mark.parametrize("name", ["OP_1", "OP_3", "OP_4"])
def test_a_diadem_trace_is_measured_back(name):
    mask, length, root = drawn_trace(np.loadtxt(data(f"axon_stack/{name}.swc")), (3.03, 1, 1))
    assert tta.trace(mask, (3.03, 1, 1), root=root).summary["length"] == pytest.approx(length, rel=0.1)
