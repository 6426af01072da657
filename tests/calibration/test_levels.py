"""The robust normalisation gives one picture the same values, whatever a camera did to it."""

import numpy as np
import pytest
from scipy import ndimage

from napari_tta.io.scan import Scan
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.prepared import prepare
from tests.samples import vessels

CLEAN = vessels()[0].astype(np.float32)


def seen(data, axes="YX", region=None, **fields):
    card = ModelCard(dimensions=2, channels=1, outputs=1, **{"normalize": "robust"} | fields)
    return prepare(Scan(data, axes), card, region).samples.numpy()[:, 0]


def with_pixel(image, value):
    image[3, 5] = value
    return image


@pytest.mark.parametrize("normalize", ["robust", "robust_zscore"])
@pytest.mark.parametrize(
    "image",
    [
        with_pixel((2 * CLEAN + 1000).astype(np.uint16), 0),
        with_pixel((16 * CLEAN).astype(np.uint16), 65535),
        np.pad((2 * CLEAN + 1000).astype(np.uint16), [(0, 0), (0, 24)]),
        (16 * CLEAN + 32768).astype(np.uint16),
        (16 * CLEAN - 2048).astype(np.int16),
        CLEAN * 1e-7,
    ],
    ids=["dead pixel", "hot pixel", "zero border", "offset", "signed", "tiny floats"],
)
def test_a_cameras_faults_change_nothing(image, normalize):
    difference = np.abs(seen(image, normalize=normalize)[..., :96] - seen(CLEAN, normalize=normalize))
    assert difference.mean() < 0.01
    assert difference.max() < (0.3 if normalize == "robust" else 1.5)


@pytest.mark.parametrize("normalize", ["robust", "minmax", "zscore"])
def test_inverting_undoes_an_inversion(normalize):
    np.testing.assert_allclose(
        seen(255 - CLEAN, normalize=normalize, invert=True), seen(CLEAN, normalize=normalize), atol=1e-5
    )


@pytest.mark.parametrize("axes", ["TYX", "ZYX"])
def test_faded_planes_are_brightened_but_a_plane_of_noise_stays_black(axes):
    noise = np.random.default_rng(0).normal(20, 3, CLEAN.shape)
    stack = np.stack([*(gain * CLEAN for gain in (1, 0.7, 0.4, 0.15)), noise]) + 100
    levelled = seen(stack, axes)
    np.testing.assert_allclose(levelled[:4], seen(CLEAN).repeat(4, axis=0), atol=0.02)
    assert not levelled[4].any()
    np.testing.assert_array_equal(seen(stack, axes, [slice(3, 4), slice(10, 50)]), levelled[3:4, 10:50])


def test_slices_that_hold_only_blur_are_not_brightened():
    stack = np.stack([CLEAN, *(0.5**n * ndimage.gaussian_filter(CLEAN, n + 1) for n in (1, 2, 3))])
    assert seen(stack, "ZYX")[-1].max() < 0.1


def test_a_sparse_stack_is_scaled_by_its_signal():
    stack = np.random.default_rng(0).poisson(2, (20, 96, 96)).astype(np.uint8)
    stack[9, 40:42, 20:70] += 100
    levelled = seen(stack, "ZYX")
    assert levelled[9, 40, 20:70].min() > 0.8
    assert np.percentile(levelled[9, :30], 99) < 0.1


@pytest.mark.parametrize("photons", [0.1, 3, 500])
def test_shot_noise_is_never_stretched(photons):
    assert not seen(np.random.default_rng(1).poisson(photons, (128, 128))).any()


def test_the_zeros_of_a_drawing_are_its_background():
    drawing = vessels()[1]
    np.testing.assert_array_equal(seen(255 * drawing.astype(np.uint8))[0], drawing)
