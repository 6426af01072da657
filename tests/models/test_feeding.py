"""Slices that are scaled alone, and nnU-Net's spacing without a unit."""

import numpy as np
import pytest

import napari_tta as tta
from napari_tta.io.geometry import Geometry
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.models.sources.nnunet_folder import card_from_plans
from napari_tta.preprocessing.grid import Grid
from napari_tta.preprocessing.prepared import prepare
from tests.models.test_nnunet import planned
from tests.samples import vessels

STACK = np.stack(
    [gain * vessels((40, 48), seed)[0].astype(np.uint16) + 9 * gain for seed, gain in enumerate((1, 8, 3))]
)


@pytest.mark.parametrize("axes", ["ZYX", "TYX"])
@pytest.mark.parametrize("normalize", ["zscore", "minmax", "percentile", "robust"])
def test_each_slice_is_scaled_as_it_would_be_alone_also_in_a_region(normalize, axes):
    card = ModelCard(dimensions=2, channels=1, outputs=1, size=None, normalize=normalize, invert=False)
    alone = np.concatenate([prepare(Scan(plane, "YX"), card, None).samples for plane in STACK])
    card, scan = card.changed(per_slice=True), Scan(STACK, axes)
    np.testing.assert_allclose(prepare(scan, card, None).samples, alone, atol=1e-5)
    region = prepare(scan, card, [slice(1, 3), slice(0, 10), slice(8, 30)])
    np.testing.assert_allclose(region.samples, alone[1:, :, :10, 8:30], atol=1e-5)


def test_a_model_of_slices_that_were_scaled_alone_gives_each_its_own_mask(vessel_net):
    model = tta.load_model(vessel_net, size="native", normalize="minmax", per_slice=True)
    adapter = tta.Adapter(model, "source", precision="float32")
    np.testing.assert_array_equal(adapter.adapt(STACK, "ZYX").mask, [adapter.adapt(plane).mask for plane in STACK])


@pytest.mark.parametrize(
    ("planned_spacing", "spacing", "unit", "shape"),
    [
        ([2, 0.5, 0.5], [4, 0.25, 0.25], "µm", (6, 20, 24)),
        ([2, 0.5, 0.5], [4, 0.25, 0.25], "mm", (6, 20, 24)),
        ([2, 0.5, 0.5], [4000, 250, 250], "nm", (6, 20, 24)),
        ([0.002, 0.0005, 0.0005], [4, 0.25, 0.25], "µm", (6, 20, 24)),
        ([40, 8, 8], [0.08, 0.004, 0.004], "µm", (6, 20, 24)),
        ([1, 1, 1], [2, 0.5, 0.5], "mm", (6, 20, 24)),
        ([1, 1, 1], [2, 0.5, 0.5], "µm", (3, 40, 48)),
    ],
)
def test_nnunets_spacing_is_read_in_the_unit_that_suits_the_image(tmp_path, planned_spacing, spacing, unit, shape):
    card = card_from_plans(planned(tmp_path, spacing=planned_spacing))
    scan = Scan(STACK, "ZYX", geometry=Geometry(dict(zip("ZYX", spacing, strict=True)), unit=unit))
    assert Grid.of(scan, card).working_shape == shape
