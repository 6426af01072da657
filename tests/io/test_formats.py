"""Files as other programs write them give the pixels that were put in, or a sentence."""

import sys
from itertools import product

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from scipy.spatial.transform import Rotation

import napari_tta as tta
from napari_tta import TTAError
from napari_tta.io.axes import slicing_axis, with_axes
from napari_tta.io.channels import for_model, without_spare_channels
from napari_tta.io.files import is_result, mask_suffix, read_image, read_images, write_mask
from napari_tta.io.labels import read_labels
from napari_tta.io.scan import Scan
from tests.io import writers
from tests.io.test_files import itk_place, mask_of
from tests.samples import vessels

CASES = [(name, 0) for name in writers.OF_PLANES] + [(name, 3) for name in writers.OF_STACKS]


def drawn(shape, dtype="u1", seed=0):
    highest = 255 if dtype == "u1" else 4095
    return np.random.default_rng(seed).integers(0, highest, shape, endpoint=True).astype(dtype)


def grey(path, model_channels=1):
    """As (Z, Y, X)."""
    scan = without_spare_channels(with_axes(read_image(path), None, model_channels).in_memory(), model_channels)
    assert scan.rgb or "C" not in scan.axes
    return scan.expanded("ZYXC")[..., :3].min(axis=-1)


@pytest.mark.parametrize(("name", "depth"), CASES)
def test_every_format_layout_and_type_gives_the_same_pixels(name, depth, tmp_path):
    write, types = (writers.OF_STACKS if depth else writers.OF_PLANES)[name]
    for seed, dtype in enumerate(types):
        height, width = np.random.default_rng(seed).integers(17, 40, 2)
        data = drawn((depth, height, width) if depth else (height, width), dtype, seed)
        path = write(tmp_path / f"[é] {dtype}", data)
        for model_channels in (1, 3):
            np.testing.assert_array_equal(grey(path, model_channels), data.reshape(-1, height, width))


def test_every_format_gives_one_mask(vessel_net, tmp_path):
    image, adapter = vessels((48, 40), lines=1)[0], tta.Adapter(tta.load_model(vessel_net), "source")
    expected = adapter.adapt(image).mask
    assert expected.any()
    coronal = writers.nibabel(".nii", change=lambda data: data.T[:, None])
    for name, (write, _) in (writers.OF_PLANES | {"coronal": (coronal, ())}).items():
        result = adapter.adapt(path := write(tmp_path / name, image))
        write_mask(saved := tmp_path / f"{name}_mask{mask_suffix(path)}", result.image.scan.on_grid(result.mask))
        np.testing.assert_array_equal(grey(saved).squeeze(), expected, err_msg=name)
        assert is_result(saved)


@pytest.mark.parametrize(("name", "depth"), [case for case in CASES if "zarr" not in case[0]])
def test_a_file_that_is_cut_short_is_refused_or_whole(name, depth, tmp_path):
    data = drawn((depth, 64, 64) if depth else (64, 64))
    path = (writers.OF_STACKS if depth else writers.OF_PLANES)[name][0](tmp_path / "a", data)
    largest = max((file for file in tmp_path.rglob("*") if file.is_file()), key=lambda file: file.stat().st_size)
    content = largest.read_bytes()
    for share in (0.02, 0.36, 0.5, 0.69, 0.9, 0.995):
        largest.write_bytes(content[: int(share * len(content))])
        try:
            pixels = grey(path)
        except TTAError as error:
            assert "\n" not in str(error)  # noqa: PT017
        else:
            np.testing.assert_array_equal(pixels, data.reshape(-1, 64, 64), err_msg=str(share))


def test_an_ome_tiff_without_the_end_of_its_xml_is_cut_short(tmp_path):
    path = writers.tiff(".ome.tif", metadata={"axes": "CZYX"})(tmp_path / "a", drawn((2, 5, 20, 20)))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(TTAError, match="cut short"):
        read_image(path)


def test_every_image_of_a_file_is_read_with_its_own_calibration(tmp_path):
    planes = [drawn((20, 30), seed=seed) for seed in range(3)]
    with tifffile.TiffWriter(tmp_path / "wells.ome.tif") as file:
        for index, plane in enumerate(planes):
            file.write(plane, metadata={"Name": "well", "PhysicalSizeX": index + 1})
    for well, plane in zip(("A/1/0", "A/2/0", "B/1/0"), planes, strict=True):
        plate = writers.ome_zarr(2)(tmp_path / "plate", plane, within=well)
    tifffile.imwrite(tmp_path / "tiles.tif", np.stack(planes), photometric="minisblack", metadata={"axes": "MYX"})
    for series, plane in enumerate(planes):
        writers.dicom_series(tmp_path / "dicom", plane[None], series + 1)
    scenes, tiles = writers.czi(tmp_path / "a", *planes), writers.lif(tmp_path / "a", np.stack(planes), (1, 2, 10))

    for path in (tmp_path / "wells.ome.tif", plate, tmp_path / "tiles.tif", tmp_path / "dicom", scenes, tiles):
        found = [scan.in_memory().expanded("ZYX")[0] for scan in read_images(path).values()]
        np.testing.assert_array_equal(found, planes, err_msg=path.name)
        with pytest.raises(TTAError, match="holds 3 images"):
            read_image(path)
    assert [scan.geometry.spacing["X"] for scan in read_images(tmp_path / "wells.ome.tif").values()] == [1, 2, 3]


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp"])
def test_an_animations_frames_are_time_points(suffix, tmp_path):
    frames, path = drawn((4, 40, 50)) // 4 * 4, tmp_path / f"movie{suffix}"
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, lossless=True)
    assert (read_image(path).axes, mask_suffix(path)) == ("TYX", ".tif")
    np.testing.assert_array_equal(read_image(path).data, frames)
    content = path.read_bytes()
    for end in range(len(content) // 20, len(content) - 40, len(content) // 20):
        path.write_bytes(content[:end])
        with pytest.raises(TTAError):
            read_image(path)


def test_a_channel_is_chosen_by_index_or_name(tmp_path):
    data, names = drawn((2, 20, 30)), ["DAPI", "488"]
    tifffile.imwrite(tmp_path / "a.ome.tif", data, metadata={"axes": "CYX", "Channel": {"Name": names}})
    tifffile.imwrite(tmp_path / "b.tif", data, imagej=True, metadata={"axes": "CYX", "Labels": names})
    store = writers.ome_zarr(3)(tmp_path / "c", data[None, :, None], "tczyx", names)
    for path, (channel, index) in product([*tmp_path.glob("*.tif"), store], [("dapi", 0), (1, 1), (488, 1)]):
        np.testing.assert_array_equal(for_model(read_image(path), None, channel, 1).data, data[index])
    assert not isinstance(read_image(store).with_channel(0).data, np.ndarray)
    with pytest.raises(TTAError, match="no channel 'GFP': choose one of 0 DAPI, 1 488"):
        read_image(store).with_channel("GFP")
    with pytest.raises(TTAError, match=r"\(0 DAPI, 1 488\) with --channel"):
        grey(store)
    for unnamed in (Scan(data, "???"), Scan(np.moveaxis(data, 0, -1), "???")):
        np.testing.assert_array_equal(for_model(unnamed, None, 1, 1).data, data[1])


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd", ".hdr", ".img.gz", ".nii"])
@pytest.mark.parametrize("shape", [(6, 7), (5, 6, 7), (2, 5, 6, 7)])
def test_a_medical_mask_lies_where_simpleitk_puts_its_image(suffix, shape, tmp_path):
    random, size = np.random.default_rng(len(suffix)), len(shape)
    image, direction = sitk.GetImageFromArray(drawn(shape, "i2"), isVector=False), np.eye(max(3, size))
    turn = random.uniform(-3, 3, 3) * [size > 2, size > 2, 1]
    direction[:3, :3] = Rotation.from_euler("xyz", turn).as_matrix() * [1, -1, 1]
    image.SetDirection(direction[:size, :size].ravel().tolist())
    image.SetSpacing(random.uniform(0.5, 4, size).tolist())
    image.SetOrigin(random.uniform(-90, 90, size).tolist())
    sitk.WriteImage(image, source := tmp_path / f"scan{suffix}")
    mask = mask_of(source)

    write_mask(saved := tmp_path / f"mask{mask_suffix(source)}", mask)

    assert saved.suffix == {".nhdr": ".nrrd", ".mhd": ".mha", ".hdr": ".gz", ".img.gz": ".gz"}.get(suffix, suffix)
    assert itk_place(saved) == pytest.approx(itk_place(source), abs=1e-4)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(saved)).T, mask.data)


def test_masks_of_dicom_and_analyze_lie_where_simpleitk_puts_them(tmp_path):
    folder = writers.dicom_series(tmp_path / "series", drawn((4, 8, 9), "u2"))
    sitk.WriteImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))), tmp_path / "all.mha")
    nib.save(nib.AnalyzeImage(drawn((5, 6, 7)), np.diag([-2, 3, 4, 1])), analyze := tmp_path / "old.hdr")
    for source, oracle in ((folder, tmp_path / "all.mha"), (folder / "IM197",) * 2, (analyze,) * 2):
        write_mask(saved := tmp_path / f"mask{mask_suffix(source)}", mask_of(source))
        assert itk_place(saved) == pytest.approx(itk_place(oracle), abs=1e-4)
    (folder / "IM197").unlink()
    with pytest.raises(TTAError, match="missing, doubled or unevenly spaced slice at IM196"):
        read_image(folder)


def test_a_dicom_series_with_repeated_positions_is_a_time_series(tmp_path):
    data = drawn((2, 3, 8, 9), "u2")
    for time, volume in enumerate(data):
        writers.dicom_series(tmp_path, volume, first_instance=1 + 3 * time)
    np.testing.assert_array_equal(read_image(tmp_path).expanded("TZYX"), data)


def test_an_unknown_nifti_unit_is_no_unit(tmp_path):
    image = nib.Nifti1Image(drawn((8, 1, 9)), np.eye(4))
    image.header["xyzt_units"] = 7 + 56
    nib.save(image, tmp_path / "a.nii")
    write_mask(tmp_path / "mask.nii", mask := mask_of(tmp_path / "a.nii"))
    assert (mask.geometry.unit, slicing_axis(mask)) == (None, "Y")


def test_an_oversized_header_is_refused_before_any_pixel(vessel_net, tmp_path):
    zarr, sizes = pytest.importorskip("zarr"), "90000 90000 9"
    (tmp_path / "a.nrrd").write_text(f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: {sizes}\nencoding: raw\n\n0")
    (tmp_path / "a.mha").write_text(
        f"NDims = 3\nDimSize = {sizes}\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n0"
    )
    for side in (10**5, 10**9):
        zarr.create_array(tmp_path / f"{side}.zarr", shape=(side, side), chunks=(64, 64), dtype="u1")
    adapter = tta.Adapter(tta.load_model(vessel_net), "source")
    for path in tmp_path.iterdir():
        with pytest.raises(TTAError, match="past the limit"):
            adapter.adapt(path)


@pytest.mark.parametrize(("suffix", "library"), [(".nd2", "nd2"), (".lif", "liffile"), (".czi", "pylibCZIrw.czi")])
def test_a_missing_extra_is_named_with_its_command(suffix, library, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / f"a{suffix}").touch()
    with pytest.raises(TTAError, match=r'pip install "napari-tta\[microscopy\]"'):
        read_image(tmp_path / f"a{suffix}")


@pytest.mark.parametrize(
    ("name", "image", "axes", "micrometres", "last_channel"),
    [
        ("example-multichannel.nd2", "", "CYX", 0.32339, "TRITC BP"),
        ("example-zstack.nd2", "", "ZYX", 0.32339, "FITC BP"),
        ("xz-example.lif", "xzt", "TCYX", 0.14028, "Red"),
        ("CD_s_1_t_3_c_2_z_5.czi", "", "TZCYX", 0.090577, "LED470"),
        ("tiles.czi", "", "CYX", 0.83027, "T PMT"),
    ],
)
def test_real_microscope_files_have_their_axes_spacing_and_names(shared, name, image, axes, micrometres, last_channel):
    scan = read_images(shared / "data/formats" / name)[image]
    assert (scan.axes, scan.channel_names[-1]) == (axes, last_channel)
    assert scan.geometry.spacing["X"] == pytest.approx(micrometres, rel=1e-4)


@pytest.mark.parametrize("values", [(0, 1), (0, 255), (0, 1, 2, 4), (0, 7)])
def test_a_png_mask_can_be_seen_and_keeps_its_values(values, tmp_path):
    mask = np.resize(np.uint8(values), (9, 8))
    write_mask(path := tmp_path / "mask.png", Scan(mask, "YX"))
    for data in (Image.open(path), read_image(path).data, read_labels(path).data):
        np.testing.assert_array_equal(data, mask)
    shown = np.asarray(Image.open(path).convert("RGB"))
    assert ((shown.max(axis=-1) > 200) == (mask > 0)).all()
    assert len(np.unique(shown.reshape(-1, 3), axis=0)) == len(values)
