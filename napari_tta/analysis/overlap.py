"""How well two masks overlap."""

import numpy as np

from napari_tta.analysis.boxes import trimmed
from napari_tta.analysis.topology import centrelines


def dice(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Of two boolean masks; 1 when both are empty."""
    total = np.count_nonzero(predicted) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(predicted & truth) / total) if total else 1.0


def mean_dice(predicted: np.ndarray, truth: np.ndarray, classes: int) -> float:
    """Of two masks of class indices, averaged over the foreground classes."""
    return float(np.mean([dice(predicted == index, truth == index) for index in range(1, classes)]))


def cl_dice(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Centreline Dice of two boolean planes or volumes (Shit et al., CVPR 2021); 1 when both are empty."""
    predicted, truth = trimmed(predicted, truth)
    predicted_line, true_line = centrelines(predicted), centrelines(truth)
    if not (predicted_line.any() and true_line.any()):
        return float(not (predicted.any() or truth.any()))
    precision, recall = truth[predicted_line].mean(), predicted[true_line].mean()
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0
