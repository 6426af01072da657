"""Every image gets a mask of its own, under a name that lasts."""

import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_tta.batch.results.folder import NeedsOverwrite
from napari_tta.engine.settings_file import SettingsFile
from tests.batch.studies import run, save_photos, summary
from tests.command import napari_tta
from tests.io import writers
from tests.samples import vessels

PLANES = np.stack([vessels((48, 48), seed, lines=1)[0] for seed in range(3)])


def names(rows):
    return [row.mask or row.status for row in rows]


def test_each_image_of_a_file_and_each_set_of_files_gets_one_mask(checkpoint, tmp_path):
    folder = writers.dicom_series(tmp_path / "in", PLANES)
    writers.dicom_series(folder, PLANES[:2], series=2)
    for name, suffix in (("a", ".mhd"), ("b", ".hdr"), ("c", ".nhdr")):
        writers.itk(suffix)(folder / name, PLANES[0])
    writers.ome_zarr(2)(folder / "d", PLANES[0])
    with tifffile.TiffWriter(folder / "wells.ome.tif") as file:
        for name, plane in zip(("A/1", "A 2", "A_2"), PLANES, strict=True):
            file.write(plane, metadata={"Name": name})
    for name in ("Thumbs.db", "desktop.ini", "._a.png", "a.json"):
        (folder / name).write_text("x")
    expected = ["in_1_mask.nii.gz", "in_2_mask.nii.gz", "a_mask.mha", "b_mask.nii.gz", "c_mask.nrrd", "d_mask.tif"]
    expected += ["wells_A_1_mask.tif", "wells_A_2_mask.tif", "wells_A_2_1_mask.tif"]

    rows = run(checkpoint, folder, folder)

    assert names(rows)[:7] == expected[:7] and len(set(names(rows))) == len(expected)
    assert [row["image"] for row in summary(folder)[-3:]] == ["A/1", "A 2", "A_2"]
    assert len({tifffile.imread(folder / row.mask).tobytes() for row in rows[-3:]}) == 3
    again = run(checkpoint, folder / "*", folder)
    assert names(again) == names(rows) and all(row.reused for row in again)
    (folder / "a.raw").write_bytes(PLANES[1].tobytes())
    with pytest.raises(NeedsOverwrite, match="other contents"):
        run(checkpoint, folder, folder)


@pytest.mark.parametrize("whole", [False, True], ids=["a position in each", "a slice in each"])
def test_a_set_of_ome_files_gives_each_image_once(whole, checkpoint, tmp_path):
    def image(numbers):
        data = "".join(
            f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
            for z, n in enumerate(numbers)
        )
        sizes = f'SizeX="48" SizeY="48" SizeZ="{len(numbers)}" SizeC="1" SizeT="1"'
        return f'<Image><Pixels DimensionOrder="XYZCT" Type="uint8" {sizes}><Channel/>{data}</Pixels></Image>'

    images = image(range(3)) if whole else "".join(image([n]) for n in range(3))
    for n, plane in enumerate(PLANES):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{n}">{images}</OME>'
        tifffile.imwrite(tmp_path / f"{n}.ome.tif", plane, description=xml, metadata=None, ome=False)
    rows = run(checkpoint, tmp_path / "*.tif", tmp_path / "out")
    assert names(rows) == [f"{n}_mask.tif" for n in range(1 if whole else 3)]
    masks = np.reshape([tifffile.imread(tmp_path / "out" / row.mask) for row in rows], PLANES.shape)
    assert len({mask.tobytes() for mask in masks}) == 3


@pytest.mark.parametrize("pattern", ["", "**/*.png", "*/day[12]/*"])
def test_equal_names_in_subfolders_mirror_the_folders(pattern, checkpoint, tmp_path):
    root, places = tmp_path / "mice [2024]", ["m1/day1", "m1/day2", "m2/day1"]
    for seed, place in enumerate(places):
        (root / place).mkdir(parents=True)
        Image.fromarray(PLANES[seed]).save(root / place / "cell.png")
    expected = [f"{place}/cell_mask.png" for place in places]
    assert names(run(checkpoint, root / pattern, root)) == expected
    Image.new("L", (48, 48)).save(root / expected[1])  # An editor drops our marker.
    moved = root.rename(tmp_path / "moved")
    assert [(row.mask, row.reused) for row in run(checkpoint, moved / pattern, moved)] == [(m, True) for m in expected]


def test_a_new_file_with_the_same_stem_leaves_a_mask_its_name(checkpoint, tmp_path):
    photos, out = save_photos(tmp_path / "photos", 1), tmp_path / "out"
    run(checkpoint, photos, out)
    Image.fromarray(PLANES[0]).save(photos / "00.bmp")
    shutil.copytree(photos, tmp_path / "more")
    rows = run(checkpoint, [photos, tmp_path / "more/00.png"], out)
    assert names(rows) == ["photos/00.bmp_mask.png", "00_mask.png", "more/00_mask.png"]
    assert [row.reused for row in rows] == [False, True, False]


def test_a_study_keeps_its_channel(checkpoint, tmp_path):
    def adapt(out, *more):
        options = "--model", checkpoint, "--trust", "--method", "source", "--out", tmp_path / out
        return napari_tta("adapt", tmp_path / "a.ome.tif", *options, *more)

    tifffile.imwrite(tmp_path / "a.ome.tif", PLANES[:2], metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}})
    tifffile.imwrite(tmp_path / "a.tif", PLANES[1])
    run(checkpoint, tmp_path / "a.tif", tmp_path / "alone")
    assert "(0 DAPI, 1 GFP) with --channel" in adapt("out").err
    assert (
        adapt("out", "--channel", "GFP").code == adapt("again", "--settings", tmp_path / "out/settings.json").code == 0
    )
    assert SettingsFile.read(tmp_path / "again/settings.json").channel == "GFP"
    assert len({tifffile.imread(tmp_path / out / "a_mask.tif").tobytes() for out in ("alone", "out", "again")}) == 1
    assert "other settings" in adapt("out", "--channel", 0).err
