"""Choose the one channel of an image that a model is to see."""

from dataclasses import replace

import numpy as np

from napari_tta.errors import TTAError
from napari_tta.io.axes import with_axes
from napari_tta.io.scan import UNKNOWN_AXIS, Channel, Scan
from napari_tta.io.tuning import MOST_UNNAMED_CHANNELS


def for_model(scan: Scan, axes: str | None, channel: Channel | None, model_channels: int) -> Scan:
    """The scan with every axis named, and cut down to the user's channel if there is one."""
    if channel is None:
        return with_axes(scan, axes, model_channels)
    if not axes and "C" not in scan.axes and scan.data.ndim > 2 and UNKNOWN_AXIS in scan.axes:
        # Whoever names a channel says that there are some: on the shortest of the unnamed axes.
        length, at = min((scan.data.shape[at], -at) for at, axis in enumerate(scan.axes) if axis == UNKNOWN_AXIS)
        if length <= MOST_UNNAMED_CHANNELS:
            scan = replace(scan, axes=f"{scan.axes[:-at]}C{scan.axes[1 - at :]}")
    return with_axes(scan, axes, model_channels).with_channel(channel)


def without_spare_channels(scan: Scan, model_channels: int) -> Scan:
    """For a model of grey or colour images: the only channel that is not blank, or a request to choose one."""
    count = scan.sizes.get("C", 1)
    if scan.rgb or count in (1, model_channels) or model_channels not in (1, 3):
        return scan
    if isinstance(scan.data, np.ndarray):
        filled = [one for one in map(scan.with_channel, range(count)) if (one.data != one.data.flat[0]).any()]
        if len(filled) == 1:
            return filled[0]
    raise TTAError(
        f"The image has {count} channels, but the model takes {model_channels}: "
        f"choose a channel ({scan.channel_choices}) with --channel, channel= or the dock."
    )
