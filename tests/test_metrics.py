import numpy as np
import pytest

from napari_tta.metrics.overlap import cl_dice, dice
from napari_tta.metrics.topology import betti_error, count_components, is_bridged, keep_thin_structures
from napari_tta.models.resampling import area_resize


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
