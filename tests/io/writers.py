"""One image, saved as other programs save it. Each writer takes a path without a suffix, and returns the file."""

import struct

import imagecodecs
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image


def named(stem, suffix):
    return stem.with_name(stem.name + suffix)


def tiff(suffix=".tif", change=lambda data: data, **options):
    def write(stem, data):
        tifffile.imwrite(named(stem, suffix), change(data), **{"photometric": "minisblack"} | options)
        return named(stem, suffix)

    return write


def pillow(suffix, mode=None, **options):
    def write(stem, data):
        Image.fromarray(data).convert(mode).save(named(stem, suffix), **options)
        return named(stem, suffix)

    return write


def itk(suffix, compress=False):
    def write(stem, data):
        sitk.WriteImage(sitk.GetImageFromArray(data), named(stem, suffix), compress)
        return named(stem, suffix)

    return write


def nibabel(suffix, kind=nib.Nifti1Image, change=np.transpose):
    def write(stem, data):
        nib.save(kind(change(data), np.eye(4)), named(stem, suffix))
        return named(stem, suffix)

    return write


def in_colour(data):
    return np.stack([data] * 3, axis=-1)


def deep_png(stem, data):
    named(stem, ".png").write_bytes(imagecodecs.png_encode(in_colour(data)))
    return named(stem, ".png")


def ppm(stem, data):
    header = f"P6 {data.shape[1]} {data.shape[0]} {np.iinfo(data.dtype).max}\n".encode()
    named(stem, ".ppm").write_bytes(header + in_colour(data).astype(data.dtype.newbyteorder(">")).tobytes())
    return named(stem, ".ppm")


def between_thumbnails(stem, data):
    with tifffile.TiffWriter(named(stem, ".tif")) as file:
        for pixels, kind in ((data[::4, ::4], 1), (data, 0), (data[::3, ::3], 1)):
            file.write(pixels, subfiletype=kind, metadata=None)
    return named(stem, ".tif")


def page_by_page(stem, data):
    for plane in data:
        tifffile.imwrite(named(stem, ".tif"), plane, append=True)
    return named(stem, ".tif")


def slices(stem, data):
    stem.mkdir()
    for index, plane in enumerate(data):
        tifffile.imwrite(stem / f"z{index + 8}.tif", plane)
    (stem / "Thumbs.db").touch()
    return stem


def dicom_series(stem, data, series=1, first_instance=1):
    """Without suffixes, with names that run against the slices, and on an oblique plane."""
    pydicom = pytest.importorskip("pydicom")
    stem.mkdir(exist_ok=True)
    for index, plane in enumerate(data):
        file = pydicom.Dataset()
        file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.MRImageStorage, f"1.2.{series}.{first_instance + index}"
        file.Modality, file.SeriesInstanceUID, file.SeriesNumber = "MR", f"1.2.{series}", series
        file.InstanceNumber, file.PixelSpacing = first_instance + index, [0.5, 0.7]
        file.ImageOrientationPatient = [1, 0, 0, 0, 0.6, 0.8]
        file.ImagePositionPatient = [5, round(-7 - 2.4 * index, 3), round(9 + 1.8 * index, 3)]
        file.set_pixel_data(plane, "MONOCHROME2", 8 * plane.itemsize, generate_instance_uid=False)
        file.save_as(stem / f"IM{series}{99 - first_instance - index}", enforce_file_format=True)
    return stem


def ome_zarr(version):
    def write(stem, data, axes=None, names=(), within=""):
        zarr = pytest.importorskip("zarr")
        axes = axes or "zyx"[-data.ndim :]
        group = zarr.open_group(named(stem, ".ome.zarr"), mode="a", zarr_format=version)
        group = group.require_group(within) if within else group
        group.create_array("0", data=data)
        kinds = {"c": {"type": "channel"}, "t": {"type": "time"}}
        scale = {"type": "scale", "scale": [{"z": 900, "c": 1, "t": 1}.get(axis, 250) for axis in axes]}
        multiscale = {
            "axes": [{"name": axis} | kinds.get(axis, {"type": "space", "unit": "nanometer"}) for axis in axes],
            "datasets": [{"path": "0", "coordinateTransformations": [scale]}],
        }
        notes = {"multiscales": [multiscale], "omero": {"channels": [{"label": name} for name in names]}}
        group.attrs.update({"ome": notes} if version == 3 else notes)
        return named(stem, ".ome.zarr")

    return write


def czi(stem, *scenes, **options):
    library = pytest.importorskip("pylibCZIrw.czi")
    with library.create_czi(str(named(stem, ".czi")), **options) as file:
        for scene, data in enumerate(scenes):
            for z, plane in enumerate(data.reshape(-1, *data.shape[-2:])):
                file.write(plane[..., None].copy(), location=(100 * scene - 7, 3), plane={"Z": z}, scene=scene)
        file.write_metadata(scale_x=25e-8, scale_y=25e-8, scale_z=9e-7, channel_names={0: "GFP"})
    return named(stem, ".czi")


def lif(stem, data, dimensions=(1, 2, 3)):
    """`dimensions` are Leica's numbers for the axes, from the last."""
    pytest.importorskip("liffile")
    described = "".join(
        f'<DimensionDescription DimID="{number}" NumberOfElements="{size}" Origin="0" Length="{25e-8 * (size - 1)}" '
        f'Unit="m" BitInc="0" BytesInc="{stride}"/>'
        for number, size, stride in zip(dimensions, data.shape[::-1], data.copy().strides[::-1], strict=False)
    )
    channel = (
        f'<ChannelDescription DataType="{int(data.dtype.kind == "f")}" ChannelTag="0" Resolution="{8 * data.itemsize}" '
        'NameOfMeasuredQuantity="" Min="0" Max="1" Unit="" LUTName="Green" IsLUTInverted="0" BytesInc="0" BitInc="0"/>'
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="Series001"><Data><Image>'
        f"<ImageDescription><Channels>{channel}</Channels><Dimensions>{described}</Dimensions></ImageDescription>"
        f'</Image></Data><Memory Size="{data.nbytes}" MemoryBlockID="M"/></Element></Children></Element>'
        "</LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, data.nbytes, 0x2A, 1) + "M".encode("utf-16-le")
    named(stem, ".lif").write_bytes(header + block + data.tobytes())
    return named(stem, ".lif")


ANY, UNSIGNED, BYTES, MICROSCOPE = ("u1", "u2", "i2", "f4"), ("u1", "u2"), ("u1",), ("u1", "u2", "f4")

# By name: the writer, and the types that it holds.
OF_ANY_SHAPE = {
    "tiff": (tiff(), ANY),
    "bare tiff": (tiff(".TIFF", metadata=None, byteorder=">", compression="lzw"), ANY),
    "tiled bigtiff": (tiff(".btf", bigtiff=True, tile=(16, 16), compression="zstd"), ANY),
    "white is zero": (tiff(change=np.invert, photometric="miniswhite"), UNSIGNED),
    "rgb tiff": (tiff(change=in_colour, photometric="rgb"), UNSIGNED),
    "nifti": (nibabel(".nii.gz"), ANY),
    "nifti 2": (nibabel(".nii", nib.Nifti2Image), ANY),
    "nifti pair": (nibabel(".hdr", nib.Nifti1Pair), ANY),
    "analyze": (nibabel(".img", nib.AnalyzeImage), ("u1", "i2", "f4")),
    "nrrd": (itk(".nrrd", True), ANY),
    "nhdr": (itk(".nhdr"), ANY),
    "mha": (itk(".mha"), ANY),
    "mhd": (itk(".mhd", True), ANY),
    "zarr 2": (ome_zarr(2), ANY),
    "zarr 3": (ome_zarr(3), ANY),
    "czi": (czi, MICROSCOPE),
    "zstd czi": (lambda *given: czi(*given, compression_options="zstd1:"), UNSIGNED),
    "lif": (lif, MICROSCOPE),
}
OF_PLANES = OF_ANY_SHAPE | {
    "png": (pillow(".png"), UNSIGNED),
    "rgba png": (pillow(".PNG", "RGBA"), BYTES),
    "palette png": (pillow(".png", "P"), BYTES),
    "colour png": (deep_png, UNSIGNED),
    "ppm": (ppm, UNSIGNED),
    "gif": (pillow(".gif"), BYTES),
    "bmp": (pillow(".bmp"), BYTES),
    "webp": (pillow(".webp", lossless=True), BYTES),
    "jpeg 2000": (pillow(".jp2"), UNSIGNED),
    "planar tiff": (tiff(change=lambda data: np.stack([data] * 3), photometric="rgb", planarconfig="separate"), ANY),
    "cmyk tiff": (pillow(".tif", "CMYK"), BYTES),
    "grey and alpha tiff": (pillow(".tif", "LA"), BYTES),
    "turned tiff": (tiff(change=np.rot90, extratags=[(274, "H", 1, 6)]), ANY),
    "thumbnails": (between_thumbnails, ANY),
    "blank second channel": (tiff(change=lambda data: np.stack([data, 0 * data], -1)), ANY),
    "dicom": (lambda stem, data: next(dicom_series(stem, data[None]).iterdir()), ("u1", "u2", "i2")),
}
OF_STACKS = OF_ANY_SHAPE | {
    "imagej": (tiff(imagej=True, metadata={"axes": "ZYX"}), ANY),
    "ome": (tiff(".ome.tif", metadata={"axes": "ZYX"}), ANY),
    "page by page": (page_by_page, ANY),
    "slices": (slices, ANY),
    "dicom": (dicom_series, ("u1", "u2", "i2")),
}
