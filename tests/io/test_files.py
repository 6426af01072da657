from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from napari_tta import TTAError
from napari_tta.io.atomic import atomically
from napari_tta.io.axes import guess_axes, slicing_axis, with_axes
from napari_tta.io.files import is_result, read_image, write_image, write_mask
from napari_tta.io.geometry import Geometry
from napari_tta.io.labels import read_labels
from napari_tta.io.pairing import pair_files
from napari_tta.io.scan import Scan
from tests.samples import vessels

SAGITTAL = np.array([[0, 0, 4.0, -20], [0.8, 0, 0, 5], [0, -0.7, 0, 9], [0, 0, 0, 1]])
OBLIQUE = nib.affines.from_matvec(Rotation.from_euler("xyz", [0.3, 0.5, -0.2]).as_matrix() * [0.7, 0.7, 5], [3, -8, 40])


def mask_of(path):
    scan = with_axes(read_image(path), None, channels=1)
    shape = [scan.sizes[axis] for axis in scan.grid_axes]
    return scan.on_grid(np.random.default_rng(0).integers(0, 4, shape))


def itk_place(path):
    image = sitk.ReadImage(str(path))
    size = image.GetDimension()
    direction = np.reshape(image.GetDirection(), (size, size))[:3, :3]
    return [*image.GetSize()[:3], *image.GetSpacing()[:3], *image.GetOrigin()[:3], *direction.flat]


def assert_same_place(source, mask):
    assert itk_place(mask) == pytest.approx(itk_place(source), abs=1e-4)
    before, after = nib.load(source).header, nib.load(mask).header
    for field in ("qform_code", "sform_code", "xyzt_units", "descrip", "srow_x", "srow_y", "srow_z", "quatern_b"):
        np.testing.assert_array_equal(before[field], after[field])


@pytest.mark.parametrize("affine", [SAGITTAL, OBLIQUE])
@pytest.mark.parametrize("codes", [(1, 0), (0, 2), (1, 1)])
def test_a_nifti_mask_keeps_its_images_place_but_not_its_scaling(tmp_path, affine, codes):
    image = nib.Nifti1Image(np.random.default_rng(0).normal(500, 90, (9, 8, 5)), affine, dtype=np.int16)
    image.set_qform(affine, codes[0])
    image.set_sform(affine, codes[1])
    image.header["descrip"], image.header["cal_max"] = b"a note", 900
    nib.save(image, tmp_path / "scan.nii.gz")
    mask = mask_of(tmp_path / "scan.nii.gz")

    write_mask(tmp_path / "mask.nii.gz", mask)

    assert_same_place(tmp_path / "scan.nii.gz", tmp_path / "mask.nii.gz")
    saved = sitk.GetArrayFromImage(sitk.ReadImage(str(tmp_path / "mask.nii.gz")))
    assert saved.dtype == np.uint8
    np.testing.assert_array_equal(saved.T, mask.data)


@pytest.mark.parametrize("affine", [SAGITTAL, OBLIQUE])
@pytest.mark.parametrize("keeps_header", [True, False])
def test_a_crop_lies_where_itk_puts_it_whatever_spacing_the_user_states(tmp_path, affine, keeps_header):
    nib.save(nib.Nifti1Image(np.ones((9, 8, 5), "u1"), affine), tmp_path / "scan.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "scan.nii")[2:7, 3:, 1:], tmp_path / "expected.nii")
    scan = read_image(tmp_path / "scan.nii")
    geometry = scan.geometry if keeps_header else replace(scan.geometry, file_header=None)
    scan = replace(scan, geometry=geometry.with_spacing({"X": 3, "Y": 2, "Z": 1}))
    write_mask(tmp_path / "mask.nii", scan.cropped({"X": range(2, 7), "Y": range(3, 8), "Z": range(1, 5)}))
    assert itk_place(tmp_path / "mask.nii") == pytest.approx(itk_place(tmp_path / "expected.nii"), abs=1e-4)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".nii.gz"])
def test_a_result_is_known_under_any_name_and_no_other_file_is_taken_for_one(tmp_path, suffix):
    write_mask(tmp_path / f"mine{suffix}", Scan(vessels()[1], "YX"))
    sitk.WriteImage(sitk.GetImageFromArray(vessels()[0]), tmp_path / f"theirs{suffix}")
    (tmp_path / f"broken{suffix}").write_text("x")
    assert [path.name for path in tmp_path.iterdir() if is_result(path)] == [f"mine{suffix}"]


@pytest.mark.parametrize("name", ["anatomical.nii", "example4d.nii.gz", "functional.nii", "someones_epi.nii.gz"])
def test_masks_of_real_nifti_files_keep_their_place(shared, tmp_path, name):
    write_mask(tmp_path / name, mask_of(shared / "data/formats" / name))
    assert_same_place(shared / "data/formats" / name, tmp_path / name)


@pytest.mark.parametrize(
    ("name", "axes", "micrometres"),
    [
        ("Bead_Image1_crop.tif", "ZYX", 1 / 44.460534),
        ("hela-cells.tif", "YXC", 1 / 19.420064),
        ("IXMtest_A02_s9.tif", "CYX", None),
        ("multi-channel-z-series.ome.tif", "CZYX", None),
        ("time-series.ome.tif", "TYX", None),
    ],
)
def test_masks_of_real_tiff_files_keep_their_calibration(shared, tmp_path, name, axes, micrometres):
    assert read_image(shared / "data/formats" / name).axes == axes
    write_mask(tmp_path / "mask.tif", mask_of(shared / "data/formats" / name))
    with Image.open(tmp_path / "mask.tif") as saved:
        assert 1 / saved.tag_v2[282] == pytest.approx(micrometres or 1)
        assert ("unit=micron" in saved.tag_v2[270]) == bool(micrometres)
        assert ("spacing=0.125" in saved.tag_v2[270]) == name.startswith("Bead")


def test_ome_calibration_reaches_tiff_and_nifti_masks(tmp_path):
    metadata = {
        "axes": "ZYX",
        "PhysicalSizeX": 250,
        "PhysicalSizeXUnit": "nm",
        "PhysicalSizeY": 0.5,
        "PhysicalSizeZ": 2,
    }
    tifffile.imwrite(tmp_path / "a.ome.tif", np.zeros((5, 8, 9), np.uint16), metadata=metadata, compression="lzw")
    mask = mask_of(tmp_path / "a.ome.tif")
    write_mask(tmp_path / "mask.tif", mask)
    write_mask(tmp_path / "mask.nii", mask)
    with Image.open(tmp_path / "mask.tif") as saved:
        assert (saved.tag_v2[282], saved.tag_v2[283], saved.n_frames) == pytest.approx((4, 2, 5))
        assert "spacing=2.0" in saved.tag_v2[270]
    assert itk_place(tmp_path / "mask.nii") == pytest.approx([9, 8, 5, 25e-5, 5e-4, 2e-3, 0, 0, 0, *np.eye(3).flat])


def test_a_picture_reads_the_same_however_it_was_saved(tmp_path):
    grey = vessels((20, 30))[0]
    picture, exif = Image.fromarray(grey), Image.Exif()
    exif[0x0112] = 6
    picture.convert("P").save(tmp_path / "palette.png")
    picture.convert("LA").save(tmp_path / "alpha.PNG")
    picture.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    picture.save(tmp_path / "lzw.tif", compression="tiff_lzw")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_image(path).data, grey, err_msg=path.name)


def test_labels_with_a_coloured_palette_are_their_indices(tmp_path):
    picture = Image.fromarray(np.array([[0, 1, 2]], np.uint8)).convert("P")
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    picture.save(tmp_path / "labels.png")
    assert read_labels(tmp_path / "labels.png").data.tolist() == [[0, 1, 2]]


@given(suffix=st.sampled_from([".png", ".tif", ".nii", ".nii.gz"]), kept=st.floats(0, 0.9))
def test_a_truncated_file_gives_our_error_or_all_of_its_pixels(tmp_path_factory, suffix, kept):
    path, image = tmp_path_factory.mktemp("cut") / f"image{suffix}", vessels()[0]
    write_image(path, Scan(image, "YX"))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(TTAError, match=f"^Cannot read image{suffix}: [^\n]+$"):
        read_image(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def write_to_a_full_disk():
        with atomically(tmp_path / "mask.tif") as partial:
            partial.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "mask.tif").write_text("old")
    with pytest.raises(TTAError, match="no space left"):
        write_to_a_full_disk()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_source_is_not_replaced_under_another_name(tmp_path):
    Image.fromarray(vessels()[0]).save(tmp_path / "a.png")
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(TTAError, match="never replaced"):
        write_mask(tmp_path / "link/a.png", mask_of(tmp_path / "a.png"))


def test_png_refuses_a_volume(tmp_path):
    with pytest.raises(TTAError, match="TIFF or NIfTI"):
        write_mask(tmp_path / "a.png", Scan(np.zeros((3, 8, 8), int), "ZYX"))


@pytest.mark.parametrize(
    ("shape", "channels", "axes"),
    [
        ((266, 200, 200), 1, "ZYX"),
        ((3, 512, 512), 1, "ZYX"),
        ((3, 512, 512), 3, "CYX"),
        ((512, 512, 3), 1, "YXC"),
        ((208, 256, 9), 1, "XYZ"),
        ((2, 30, 64, 64), 2, "CZYX"),
        ((30, 2, 64, 64), 2, "ZCYX"),
        ((7, 30, 64, 64), 1, "TZYX"),
    ],
)
def test_axes_are_guessed_from_the_shape_and_the_model(shape, channels, axes):
    assert guess_axes(shape, "?" * len(shape), channels) == axes


@pytest.mark.parametrize(("spacing", "axis"), [((5, 1, 1), "X"), ((1, 1, 1), "Z"), ((2, 2, 1), "Z"), ((1, 4, 2), "Y")])
def test_a_volume_is_sliced_across_its_coarsest_axis(spacing, axis):
    assert slicing_axis(Scan(np.zeros((4, 4, 4)), "XYZ", Geometry(dict(zip("XYZ", spacing, strict=True))))) == axis


def folders(tmp_path, images, labels):
    for folder, names in (("images", images), ("labels", labels)):
        (tmp_path / folder).mkdir()
        for name in names:
            (tmp_path / folder / name).touch()
    return tmp_path / "images", tmp_path / "labels"


def test_files_pair_by_name_and_not_by_order(tmp_path):
    pairs = pair_files(*folders(tmp_path, ["1.png", "10.png", "Thumbs.db"], ["10_manual.gif", "1_manual.gif"]))
    assert [(image.name, label.name) for image, label in pairs] == [
        ("1.png", "1_manual.gif"),
        ("10.png", "10_manual.gif"),
    ]


@pytest.mark.parametrize("labels", [["p_1.png"], ["p_1_a.png", "p_1_b.png", "q_2_a.png"], ["p_1.png", "q_3.png"]])
def test_a_doubtful_pairing_is_refused(tmp_path, labels):
    with pytest.raises(TTAError):
        pair_files(*folders(tmp_path, ["p_1.png", "q_2.png"], labels))
