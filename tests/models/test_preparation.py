"""What the network is given, against MONAI's transforms and plain arithmetic."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monai import transforms
from PIL import Image

import napari_tta as tta
from napari_tta.io.axes import with_axes
from napari_tta.io.files import read_image
from napari_tta.io.geometry import Geometry
from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.prepared import prepare
from napari_tta.preprocessing.resampling import area_resize
from tests.io.test_files import SAGITTAL
from tests.samples import organs, vessels

GREY = vessels((24, 30))[0]
STAINS = np.stack([GREY, GREY[::-1] // 2, GREY[:, ::-1] // 3]) * (np.arange(30) > 4)


def seen(image, axes=None, **fields):
    card = ModelCard(**{"dimensions": 2, "channels": 1, "outputs": 1} | fields)
    scan = image if isinstance(image, Scan) else Scan(image, "?" * image.ndim)
    return prepare(with_axes(scan, axes, card.channels), card, None).samples.numpy()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("normalize", ["dtype", "minmax", "percentile", "zscore"])
def test_a_picture_is_the_same_in_any_type_and_with_any_colours(normalize, channels):
    colour = np.dstack([GREY] * 3)
    forms = [
        GREY * np.uint16(257),
        (GREY * np.uint16(257)).astype(">u2"),
        GREY.astype(np.int64),
        GREY / 255,
        GREY * 1.0,
    ]
    forms += [
        colour,
        np.dstack([colour, 0 * GREY + 255]),
        GREY[..., None],
        (GREY * (4095 / 255)).round().astype(np.uint16),
    ]
    for form in forms:
        options = {"channels": channels, "normalize": normalize}
        np.testing.assert_allclose(seen(form, **options), seen(GREY, **options), atol=2e-3)


@pytest.mark.parametrize(
    ("fields", "oracle"),
    [
        ({"normalize": "zscore"}, transforms.NormalizeIntensity(channel_wise=True)),
        ({"normalize": "zscore", "per_channel": False}, transforms.NormalizeIntensity()),
        ({"normalize": "nonzero_zscore"}, transforms.NormalizeIntensity(nonzero=True, channel_wise=True)),
        ({"normalize": "minmax"}, transforms.ScaleIntensity(channel_wise=True)),
        ({"normalize": "percentile"}, transforms.ScaleIntensityRangePercentiles(0, 99, 0, 1, True, channel_wise=True)),
        ({"normalize": "window", "window": [[20, 90]]}, transforms.ScaleIntensityRange(20, 90, 0, 1, clip=True)),
        ({"mean": [0.4, 0.5, 0.6], "std": [0.2]}, lambda x: (x / 255 - np.reshape([0.4, 0.5, 0.6], (3, 1, 1))) / 0.2),
        ({"channel_order": [2, 1, 0]}, lambda x: x[::-1] / 255),
        ({"normalize": "none", "crop_foreground": True}, transforms.CropForeground()),
    ],
)
def test_a_card_expresses_ordinary_preprocessing(fields, oracle):
    np.testing.assert_allclose(seen(STAINS, channels=3, **fields)[0], oracle(STAINS.astype(np.float32)), atol=1e-5)


def test_holes_and_sparse_stacks_give_a_sound_input():
    holed = np.where(np.eye(24, 30), np.nan, GREY)
    assert np.isfinite(seen(holed, normalize="zscore")).all()
    sparse = np.zeros((5, 100, 100), np.uint16)
    sparse[2, 50] = 900
    np.testing.assert_array_equal(seen(sparse, normalize="percentile")[:, 0], sparse > 0)


@given(old=st.integers(8, 60), new=st.integers(2, 8))
def test_shrinking_is_the_exact_mean_over_each_pixels_area(old, new):
    values = np.random.default_rng(old).random((1, 1, old, 3), dtype=np.float32)
    expected = values.repeat(new, axis=2).reshape(1, 1, new, old, 3).mean(axis=3)
    np.testing.assert_allclose(area_resize(values, (new, 3)), expected, atol=1e-5)


def test_a_volume_is_turned_to_the_cards_orientation_and_its_mask_back(tmp_path, vessel_net_3d):
    volume, truth = vessels((9, 40, 33), lines=2)
    volume[:, :14], truth[:, :14] = 0, False
    image = nib.Nifti1Image(volume, SAGITTAL)
    nib.save(image, tmp_path / "a.nii")
    fields = {"orientation": "RAS", "axis_order": "XYZ"}
    expected = np.asarray(nib.as_closest_canonical(image).dataobj) / 255
    np.testing.assert_allclose(seen(read_image(tmp_path / "a.nii"), dimensions=3, **fields)[0, 0], expected, atol=1e-6)
    model = tta.load_model(vessel_net_3d, orientation="PSL", axis_order="XYZ", crop_foreground=True)
    assert (tta.Adapter(model, "source").adapt(tmp_path / "a.nii").mask == truth).mean() > 0.97


@pytest.mark.parametrize(("plane", "shape"), [("auto", (48, 1, 6, 40)), ("YX", (6, 1, 48, 40)), ("ZY", (40, 1, 6, 48))])
def test_a_2d_model_sees_the_acquisition_plane_or_the_chosen_one(plane, shape):
    assert seen(Scan(organs()[0], "ZYX", Geometry({"Z": 1, "Y": 5, "X": 1})), plane=plane).shape == shape


def test_a_cards_spacing_sets_the_working_size_and_needs_a_calibrated_image():
    assert seen(Scan(GREY, "YX", Geometry({"Y": 500, "X": 250}, unit="µm")), spacing=[0.25, 0.25]).shape == (
        1,
        1,
        48,
        30,
    )
    with pytest.raises(tta.TTAError, match="the image has none"):
        seen(GREY, spacing=[0.25, 0.25])


def test_a_folder_of_slices_is_one_stack_in_numeric_order(tmp_path):
    volume = organs((12, 20, 24))[0]
    for number, plane in enumerate(volume, start=1):
        Image.fromarray(plane).save(tmp_path / f"s2_z{number}.png")
    np.testing.assert_array_equal(read_image(tmp_path).data, volume)
    (tmp_path / "s2_z7.png").unlink()
    with pytest.raises(tta.TTAError, match=r"missing or doubled after s2_z6\.png"):
        read_image(tmp_path)
