"""Random changes to an example, by MONAI's transforms."""

import math

from monai import transforms as t

_BOTH = ("image", "classes")
_ZOOM = 0.3


def augmentation(patch: tuple[int, ...], *, strong: bool, seed: int) -> t.Compose:
    """Takes and gives a dict of an image and its classes; what it gives has the shape `patch`."""
    steps: list[t.Transform] = [t.RandFlipd(_BOTH, prob=0.5, spatial_axis=axis) for axis in range(len(patch))]
    if strong:
        # Cut with a margin first, so that only little is warped and the corners stay filled.
        steps = [t.RandSpatialCropd(_BOTH, [round(1.25 * side) for side in patch]), *steps, _warp(patch), *_looks()]
    else:
        steps = [t.RandSpatialCropd(_BOTH, patch), *steps]
    # As at inference. Zeros would skew the statistics that the norms store.
    padding = t.SpatialPadd(_BOTH, patch, method="end", mode="replicate")
    return t.Compose([*steps, padding]).set_random_state(seed)


def _warp(patch: tuple[int, ...]) -> t.Transform:
    return t.RandAffined(
        _BOTH,
        spatial_size=patch,
        prob=0.9,
        rotate_range=[math.pi],  # In 3D, about Z alone: slices are often thick.
        scale_range=[_ZOOM] * len(patch),
        mode=("bilinear", "nearest"),
        cache_grid=True,
    )


def _looks() -> list[t.Transform]:
    """What differs between cameras and scanners."""
    return [
        t.RandAdjustContrastd("image", prob=0.7, gamma=(0.6, 1.7)),
        t.RandScaleIntensityd("image", prob=0.7, factors=0.4, channel_wise=True),
        t.RandScaleIntensityd("image", prob=0.5, factors=(-0.5, 0.2)),
        t.RandShiftIntensityd("image", prob=0.5, offsets=0.1, channel_wise=True),
        t.RandBiasFieldd("image", prob=0.3, degree=2, coeff_range=(-0.2, 0.2)),
        t.RandGaussianSmoothd("image", prob=0.2),
        t.RandGaussianNoised("image", prob=0.3, std=0.03),
    ]
