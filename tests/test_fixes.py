"""One-key fixes on drawn tubes."""

import numpy as np
import pytest

from napari_tta.analysis import fixes
from napari_tta.analysis.topology import count_components


@pytest.mark.parametrize("polarity", [1, -1])
def test_a_join_follows_a_bent_ridge_at_the_branchs_width(polarity):
    rows, columns = np.indices((40, 60))
    tube = np.abs(rows - 10 - 7 * np.exp(-(((columns - 30) / 6) ** 2))) <= 1.6
    mask, image = tube & (np.abs(columns - 30) > 10), polarity * tube[..., None] * 100.0
    added = fixes.joining(mask, image, np.ones(2), np.array([[10, 19], [10, 41]]), 3)
    mask[added] = True
    assert count_components(mask) == 1 and tube[added].mean() > 0.7 and mask[17, 30] and not mask[10, 30]


@pytest.mark.parametrize("radius", [1, 2, 5])
@pytest.mark.parametrize("spacing", [(1, 1), (3, 1, 1)])
def test_a_cut_parts_a_tube_from_any_point_of_its_section(radius, spacing):
    grid = np.indices((9, 30, 60)[-len(spacing) :])
    offsets = [(along - length // 2) * step for along, length, step in zip(grid, grid.shape[1:], spacing, strict=True)]
    tube = np.sum(np.square(offsets[:-1]), axis=0) <= radius**2
    for point in np.argwhere(tube[..., 30])[::3]:
        mask = tube.copy()
        mask[fixes.cutting(tube, np.array(spacing, float), np.array([*point, 30]), 32)] = False
        assert count_components(mask) == 2 and mask.sum() > 0.6 * tube.sum()
