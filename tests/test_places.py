"""Gaps and spots of doubt in drawn masks with known answers."""

import numpy as np
import pytest
from skimage.measure import label

from napari_tta.analysis.places import connections, doubtful_spots, open_gaps
from tests.tubes import draw

PLANE = np.ones(2), 16


def closed_gaps(*arguments):
    return connections(*arguments).end_to_end


def drawn(*boxes, shape=(80, 100)):
    mask = np.zeros(shape, bool)
    for box in boxes:
        mask[box] = True
    return mask


LINE, BROKEN = drawn(np.s_[19:22, 5:95]), drawn(np.s_[19:22, 5:30], np.s_[19:22, 36:95])


def test_a_gap_is_found_in_its_middle_and_weighs_what_it_cuts_off():
    for (spot,) in (open_gaps(BROKEN, *PLANE), closed_gaps(BROKEN, LINE, *PLANE)):
        np.testing.assert_allclose(spot.position, (20, 32.5), atol=1.5)
    assert spot.weight == 3 * 25


def test_a_gap_has_the_ends_and_the_width_with_which_to_join_it():
    (gap,) = open_gaps(BROKEN, np.array([0.5, 0.5]), 8)
    np.testing.assert_allclose(sorted(gap.ends.tolist()), [(20, 28), (20, 37)], atol=1)
    assert gap.width == pytest.approx(1.5)
    joined = draw(BROKEN.copy(), *gap.ends, 1.5)
    assert (joined == LINE).all()


@pytest.mark.parametrize("depth", [None, 3])
def test_an_end_beside_the_middle_of_another_branch_is_a_gap(depth):
    mask = drawn(np.s_[17:24, 5:95], np.s_[30:75, 49:52])
    if depth:
        mask = np.pad(np.repeat(mask[None], depth, axis=0), 3)
    (gap,) = open_gaps(mask, np.ones(mask.ndim), 16)
    np.testing.assert_allclose(gap.ends[:, -2:] - (depth or 0), [(31, 50), (20, 50)], atol=1.1)
    assert gap.width == pytest.approx(3, rel=0.15)
    assert label(draw(mask, *gap.ends, gap.width / 2)).max() == 1
    assert open_gaps(mask, np.ones(mask.ndim), 16) == []


def test_a_short_gap_weighs_more_than_a_long_one():
    (short,), (long,) = (open_gaps(mask, *PLANE) for mask in (BROKEN, BROKEN & ~drawn(np.s_[:, 30:41])))
    assert short.weight > long.weight > 0


@pytest.mark.parametrize(
    "mask",
    [
        LINE,
        drawn(),
        drawn(np.s_[:]),
        drawn(np.s_[19:22, 5:30], np.s_[19:22, 60:95]),
        drawn(np.s_[19:22, 5:30], np.s_[27:30, 5:30]),
        drawn(np.s_[19:22, 5:15]),
        drawn(np.s_[19:22, 5:95], np.s_[45:75, 49:52]),
    ],
    ids=["whole", "empty", "full", "too far", "side by side", "two ends of one piece", "far from a side"],
)
def test_ends_that_do_not_face_each_other_across_a_gap_are_left_alone(mask):
    assert open_gaps(mask, *PLANE) == []


def test_a_line_that_only_grew_has_closed_nothing():
    assert closed_gaps(drawn(np.s_[20:21, 20:60]), drawn(np.s_[20:25, 5:95]), *PLANE) == []
    assert closed_gaps(drawn(), LINE, *PLANE) == closed_gaps(LINE, BROKEN, *PLANE) == []


@pytest.mark.parametrize(
    ("other", "link"),
    [
        (np.s_[28:31, 5:95], np.s_[22:28, 49:52]),
        (np.s_[28:31, 5:95], np.s_[22:28, 92:95]),
        (np.s_[28:75, 49:52], np.s_[22:28, 49:52]),
    ],
    ids=["side by side", "at their ends", "an end on a side"],
)
def test_a_merge_of_separate_structures_is_no_closed_gap(other, link):
    before = LINE | drawn(other)
    closed, (merge,) = connections(before, before | drawn(link), *PLANE)
    assert closed == []
    assert drawn(link)[tuple(merge.position)]


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("round_", [False, True])
@pytest.mark.parametrize("sides", [(1, 1), (2, 2), (3, 3), (4, 4), (6, 6), (2, 3), (2, 4), (4, 5), (1, 2)])
def test_a_gap_is_found_in_a_tube_of_any_width(sides, round_, axis):
    across = (np.indices(sides) - (np.array(sides)[:, None, None] - 1) / 2) / np.array(sides)[:, None, None]
    section = np.pad(np.hypot(*across) <= (0.5 if round_ else 1), 4)
    along = np.pad(np.ones(56, bool), 2)
    whole, broken = (
        np.moveaxis(np.multiply.outer(one, section), 0, axis) for one in (along, along & (abs(np.arange(60) - 30) > 1))
    )
    for (spot,) in (open_gaps(broken, np.ones(3), 16), closed_gaps(broken, whole, np.ones(3), 16)):
        assert abs(spot.position[axis] - 30) <= 1.5


def test_a_gap_in_a_loop_counts_too():
    ring = drawn(np.s_[5:75, 5:95]) & ~drawn(np.s_[8:72, 8:92])
    cut = ring & ~drawn(np.s_[:10, 48:53])
    for (spot,) in (open_gaps(cut, *PLANE), closed_gaps(cut, ring, *PLANE)):
        np.testing.assert_allclose(spot.position, (6, 50), atol=1.5)


@pytest.mark.parametrize(("thickness", "gaps"), [(1, 1), (5, 0)])
def test_the_reach_in_a_volume_follows_the_spacing(thickness, gaps):
    mask = drawn(np.s_[:12, 9:12, 9:12], np.s_[16:, 9:12, 9:12], shape=(30, 20, 20))
    assert len(open_gaps(mask, np.array([thickness, 1, 1]), 16)) == gaps


def test_each_patch_of_low_quality_is_one_spot_and_the_largest_comes_first():
    quality = np.where(LINE | drawn(np.s_[55:65, 60:70]), 0.9, np.nan)
    quality[19:22, 10:14] = quality[55:65, 60:70] = 0.2
    large, small = doubtful_spots(quality, *PLANE, most=5)
    assert (large.weight, small.weight) == pytest.approx((80, 9.6))
    np.testing.assert_allclose([large.position, small.position], [(60, 65), (20, 12)], atol=4)
    assert len(doubtful_spots(quality, *PLANE, most=1)) == 1
