"""Labels as people save them, and the names by which they pair with images."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from napari_tta import TTAError
from napari_tta.analysis.overlap import dice
from napari_tta.evaluation.pairs import read_masks
from napari_tta.io.labels import read_labels
from napari_tta.io.pairing import pair_files
from napari_tta.training.examples import label_values, read_case
from tests.io.test_files import OBLIQUE, folders
from tests.samples import organs, vessels


@pytest.mark.parametrize("seed", range(3))
def test_black_and_white_is_two_classes_however_it_was_saved(seed, tmp_path):
    truth = vessels(seed=seed)[1] > 0
    white = np.uint8(255) * truth
    tifffile.imwrite(tmp_path / "boolean.tif", truth)
    tifffile.imwrite(tmp_path / "bare_boolean.tif", truth, metadata=None)
    Image.fromarray(truth).save(tmp_path / "fax.tif", compression="group4")
    Image.fromarray(white).convert("RGB").save(tmp_path / "lossy.jpg", quality=60)
    Image.open(tmp_path / "lossy.jpg").save(tmp_path / "once_lossy.png")
    pictures = {
        "ones": white // 255,
        "deep": np.uint16(65535) * truth,
        "smooth": ndimage.gaussian_filter(white, 0.6),
        "red": np.stack([white, 0 * white, 0 * white], -1),
        "sheet": np.stack([0 * white] * 3 + [white], -1),
    }
    for name, data in pictures.items():
        Image.fromarray(data).save(tmp_path / f"{name}.png")
    labels = [read_labels(path) for path in tmp_path.iterdir()]
    assert {scan.path.name for scan in labels if dice(scan.data > 0, truth) < 0.99} == set()
    assert label_values(labels) == (0, 1)


def test_classes_stay_classes_and_are_refused_once_blended(tmp_path):
    classes = np.kron(np.random.default_rng(0).integers(0, 6, (8, 8)), np.full((8, 8), 51)).astype(np.uint8)
    thin = np.zeros((40, 40), np.uint8)
    thin[2::4] = np.arange(1, 11)[:, None] * 25
    for data in (classes, thin):
        Image.fromarray(data).save(tmp_path / "classes.png")
        np.testing.assert_array_equal(read_labels(tmp_path / "classes.png").data, data)
    for name, data in (("a.jpg", classes), ("b.jpg", classes // 51), ("c.png", ndimage.gaussian_filter(classes, 1))):
        Image.fromarray(data).save(tmp_path / name)
        with pytest.raises(TTAError, match="is not a mask"):
            label_values([read_labels(tmp_path / name)])


@pytest.mark.parametrize("turns", [[[0, -1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, -1]]])
def test_labels_in_another_orientation_are_turned_or_refused(turns, tmp_path):
    classes = organs((6, 20, 20))[1].T.astype(np.uint8)
    classes[:3, :5, :2] = 1
    image, pair = nib.Nifti1Image(classes, OBLIQUE), (tmp_path / "image.nii", tmp_path / "labels.nii")
    nib.save(image, pair[0])
    nib.save(turned := image.as_reoriented(np.array(turns)), pair[1])
    np.testing.assert_array_equal(read_case(*pair)[1].data, classes)
    np.testing.assert_array_equal(*(scan.data for scan in read_masks(pair, None)))
    nib.save(nib.Nifti1Image(turned.dataobj, OBLIQUE * [-1, 1, 1, 1]), pair[1])
    with pytest.raises(TTAError, match="different affines"):
        read_case(*pair)


def test_a_tiff_label_fits_its_nifti_image(tmp_path):
    classes = organs((6, 20, 24))[1].astype(np.uint8)
    nib.save(nib.Nifti1Image(classes.T, OBLIQUE), tmp_path / "image.nii")
    tifffile.imwrite(tmp_path / "labels.tif", classes)
    np.testing.assert_array_equal(read_case(tmp_path / "image.nii", tmp_path / "labels.tif")[1].data, classes.T)


def files_named(tmp_path, image, label, numbers):
    return folders(tmp_path, *([f"{name.format(n)}.png" for n in numbers] for name in (image, label)))


@pytest.mark.parametrize("numbers", [[1], [1, 10, 2]])
@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("img_{}", "mask_{}"),
        ("image{:03}", "label{}"),
        ("img_{}_mask", "gt_{}"),
        ("t{:03}", "man_seg{:03}"),
        ("{}_training", "{}_manual1"),
        ("{}_test_mask", "{}_manual1"),
        ("Image_{:02}L", "Image_{:02}L_1stHO"),
        ("case_{}_0000", "case_{}"),
        ("cell_raw_{}", "cell_seg_{}"),
        ("{}_dapi", "{}_nuclei"),
    ],
)
def test_names_that_mean_one_image_pair(image, label, numbers, tmp_path):
    pairs = pair_files(*files_named(tmp_path, image, label, numbers))
    assert {(one.stem, other.stem) for one, other in pairs} == {(image.format(n), label.format(n)) for n in numbers}


@pytest.mark.parametrize("numbers", [[1], [1, 2]])
@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("p_{}", "p_{}7"),
        ("mouse{}_day1", "mouse{}_day2"),
        ("control_{}", "treated_{}"),
        ("Image_{}L", "Image_{}R_mask"),
        ("{}_left", "{}_right"),
        ("a_{}", "b_{}_mask"),
        ("img_{}", "mask_{}0"),
    ],
)
def test_names_of_other_images_do_not_pair(image, label, numbers, tmp_path):
    with pytest.raises(TTAError):
        pair_files(*files_named(tmp_path, image, label, numbers))
