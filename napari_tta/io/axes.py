"""Name the axes of an array from what the user, the file and the shape tell."""

from dataclasses import replace

from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

from napari_tta.errors import TTAError
from napari_tta.io.scan import UNKNOWN_AXIS, Scan

_LETTERS = "TZYXC"
_COLOUR_COUNTS = (3, 4)
_SPACING_TIE = 1.01


def with_axes(scan: Scan, axes: str | None, channels: int) -> Scan:
    """The scan with every axis named: by the user's `axes`, or else guessed for a model with so many channels."""
    shape = scan.data.shape
    named = axes.strip().upper() if axes else guess_axes(shape, scan.axes, channels)
    if len(named) != len(shape) or len(set(named)) != len(named) or not set("YX") <= set(named) <= set(_LETTERS):
        raise TTAError(
            f"The axes {named!r} do not fit an image of shape {shape}: "
            f"name each axis with a different letter of {_LETTERS}, Y and X among them."
        )
    is_oriented = scan.geometry.is_oriented
    if is_oriented and any(old in "XYZ" and old != new for old, new in zip(scan.axes, named, strict=True)):
        raise TTAError(
            f"This image's file fixes its axes as {scan.axes}, and only one beyond X, Y and Z can be renamed."
        )
    colours_last = named.endswith("C") and shape[-1] in _COLOUR_COUNTS
    return replace(
        scan,
        axes=named,
        channel_names=scan.channel_names if named.find("C") == scan.axes.find("C") else (),
        geometry=scan.geometry.renamed(dict(zip(scan.axes, named, strict=True))),
        rgb=scan.rgb and "C" in named if "C" in scan.axes else colours_last and not is_oriented,
    )


def guess_axes(shape: tuple[int, ...], declared: str, channels: int) -> str:
    """Fill in the unknown letters of `declared`."""
    if not 2 <= len(shape) <= len(_LETTERS):
        raise TTAError(f"An image needs 2 to {len(_LETTERS)} axes, but this one has shape {shape}.")
    axes = list(declared)

    def unknown() -> list[int]:
        return [index for index, axis in enumerate(axes) if axis == UNKNOWN_AXIS]

    bare = len(unknown()) == len(shape)
    if "C" not in axes and len(shape) > 2:
        may_end_in_channels = bare or declared.endswith("YX" + UNKNOWN_AXIS)
        if may_end_in_channels and (shape[-1] <= max(_COLOUR_COUNTS) or shape[-1] == channels):
            axes[-1] = "C"
        elif declared == UNKNOWN_AXIS + "YX" and channels == 3:
            pass  # A colour model takes grey pages too, and three of them are a stack as two or four are.
        elif matching := [index for index in unknown() if shape[index] == channels > 1]:
            axes[matching[0]] = "C"
    spatial = unknown()
    if bare and len(spatial) == 3 and 4 * shape[spatial[2]] < min(shape[index] for index in spatial[:2]):
        order = "ZYX"  # Few slices on the last axis: nibabel's order.
    else:
        order = "XYZTC"
    for index, axis in zip(reversed(spatial), (axis for axis in order if axis not in axes), strict=False):
        axes[index] = axis
    return "".join(axes)


def slicing_axis(scan: Scan) -> str:
    """The axis across which a 2D network slices a volume: the coarsest, and Z on a tie."""
    flat = [axis for axis in "ZYX" if scan.sizes.get(axis, 1) == 1]
    if len(flat) == 1:  # A single slice, in whichever plane.
        return flat[0]
    if "Z" not in scan.geometry.spacing:
        return "Z"
    *_, (middle, _), (coarsest, axis) = sorted((scan.geometry.spacing.get(axis, 1.0), axis) for axis in "ZYX")
    return axis if coarsest > _SPACING_TIE * middle and scan.sizes.get("Z", 1) > 1 else "Z"


def oriented_axes(scan: Scan, orientation: str | None) -> tuple[dict[str, str], str]:
    """For X, Y and Z to point as in "RAS": which of the scan's axes each is, and those that run the other way."""
    if orientation is None or not scan.geometry.is_oriented:
        return {axis: axis for axis in "XYZ"}, ""
    present = io_orientation(scan.geometry.affine)
    turns = list(zip("XYZ", ornt_transform(present, axcodes2ornt(tuple(orientation))), strict=True))
    return {"XYZ"[int(to)]: axis for axis, (to, _) in turns}, "".join(axis for axis, (_, sign) in turns if sign < 0)
