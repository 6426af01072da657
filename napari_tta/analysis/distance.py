"""How far apart the surfaces of two masks lie."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_tta.analysis.boxes import trimmed


def hd95(predicted: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> float:
    """The larger of the two directed 95th-percentile distances, in the units of `spacing`.

    It is 0 when both masks are empty, and the image's diagonal when only one is: a miss must cost more in a mean
    than any distance, where a NaN would drop out of it.
    """
    ours, true = (_surface(mask.astype(bool)) * np.asarray(spacing, float) for mask in trimmed(predicted, truth))
    if not (len(ours) and len(true)):
        return float(np.linalg.norm(np.multiply(truth.shape, spacing))) if len(ours) or len(true) else 0.0
    return max(float(np.percentile(KDTree(to).query(start)[0], 95)) for start, to in ((ours, true), (true, ours)))


def _surface(mask: np.ndarray) -> np.ndarray:
    """The indices of the pixels that have a face on the background or on the image's border."""
    return np.argwhere(mask & ~ndimage.binary_erosion(mask))
