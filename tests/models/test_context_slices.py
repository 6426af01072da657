"""A 2D network whose channels are neighbouring slices."""

import numpy as np
import pytest
from torch import nn

import napari_tta as tta
from napari_tta.io.geometry import Geometry
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.prepared import prepare

SERIES = np.random.default_rng(0).random((2, 5, 20, 24, 2), np.float32)


def card(colours=1, reach=1, **fields):
    channels = colours * (2 * reach + 1)
    return ModelCard(dimensions=2, channels=channels, outputs=1, context_slices=reach, normalize="none", **fields)


@pytest.mark.parametrize(("colours", "reach"), [(1, 1), (2, 1), (1, 3)])
def test_the_channels_are_the_slices_around_within_one_time_point(colours, reach):
    data = SERIES[..., :colours]
    expected = [
        [data[t, min(max(z + step, 0), 4), :, :, c] for step in range(-reach, reach + 1) for c in range(colours)]
        for t in range(2)
        for z in range(5)
    ]
    np.testing.assert_array_equal(prepare(Scan(data, "TZYXC"), card(colours, reach), None).samples, expected)


@pytest.mark.parametrize(("data", "axes"), [(SERIES[0, 0, ..., 0], "YX"), (SERIES[:, 0, ..., 0], "TYX")])
def test_a_plane_without_neighbours_is_repeated(data, axes):
    expected = data.reshape(-1, 1, 20, 24).repeat(3, axis=1)
    np.testing.assert_array_equal(prepare(Scan(data, axes), card(), None).samples, expected)


@pytest.mark.parametrize("slices", [slice(0, 1), slice(2, 3), slice(3, 5)])
def test_a_region_sees_the_slices_outside_it(slices):
    scan = Scan(SERIES[..., 0], "TZYX")
    whole = prepare(scan, card(), None).samples.unflatten(0, (2, 5))
    region = prepare(scan, card(), [slice(None), slices])
    np.testing.assert_array_equal(region.samples, whole[:, slices].flatten(0, 1))
    assert all(any((tile == plane).all() for plane in whole.flatten(0, 1)) for tile in region.context[0])


def test_a_region_of_a_reversed_axis_sees_the_same_slices():
    scan = Scan(SERIES[0, ..., 0].T, "XYZ", Geometry(direction=np.diag([-1.0, -1, -1])))
    whole = prepare(scan, card(orientation="RAS"), None).samples
    region = prepare(scan, card(orientation="RAS"), [slice(None), slice(None), slice(0, 2)])
    np.testing.assert_array_equal(region.samples, whole[3:])


def test_three_slices_are_no_colours_and_colours_become_grey():
    next_slice = nn.Conv2d(3, 1, 1)
    next_slice.load_state_dict(
        {"weight": next_slice.weight.new_tensor([0, 0, 9]).view(1, 3, 1, 1), "bias": next_slice.bias.new_tensor([-4.5])}
    )
    adapter = tta.Adapter(tta.load_model(next_slice, context_slices=1, normalize="none", size="native"), "source")
    stack = SERIES[0, :3, ..., 0].round()
    np.testing.assert_array_equal(adapter.adapt(stack).mask, stack[[1, 2, 2]])
    np.testing.assert_array_equal(adapter.adapt(np.dstack([stack[0]] * 3)).mask, stack[0])


@pytest.mark.parametrize(("dimensions", "channels"), [(3, 3), (2, 1), (2, 4)])
def test_a_network_that_cannot_take_slices_is_refused(dimensions, channels):
    with pytest.raises(ValueError, match="divide among 3 slices"):
        ModelCard(dimensions=dimensions, channels=channels, outputs=1, context_slices=1)
