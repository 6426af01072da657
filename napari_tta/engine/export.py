"""A step's results as files, in the place and on the grid of its image."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_tta.engine.step import Step
from napari_tta.errors import explained
from napari_tta.io.files import write_image, write_mask
from napari_tta.methods.base import unchanged
from napari_tta.models.runtime.statistics import blend
from napari_tta.models.sources.checkpoint import write_checkpoint

_NOT_WEIGHTS = "all that this method adds besides weights, so it does not give this mask by itself"


def save_mask(step: Step, path: Path, edited: np.ndarray | None = None) -> None:
    write_mask(path, step.workspace.scan.on_grid(step.mask if edited is None else edited))


def save_probability(step: Step, path: Path) -> None:
    write_image(path, step.workspace.scan.on_grid(step.probability))


def save_heat_map(step: Step, path: Path) -> None:
    write_image(path, step.workspace.scan.on_grid(step.heat_map))


def save_checkpoint(step: Step, path: Path) -> str:
    """Save the step's weights with the statistics that they have on its image, and say what the file holds."""
    workspace, snapshot = step.workspace, step.model
    network, weights = workspace.network, snapshot.last.weights
    tensors = network.state_dict(weights)
    if snapshot.norms.test_share and workspace.layout.batches:
        with explained("Cannot measure the image's statistics"):
            moments = workspace.pooled_moments(replace(snapshot.norms, gamma=1.0), weights)
        for name in network.anatomy.batch_norms:
            statistics = blend(network.layer(name), moments[name], snapshot.norms.test_share)
            tensors[f"{name}.running_mean"], tensors[f"{name}.running_var"] = statistics
    note = f"Adapted at test time up to step {step.index}."
    if snapshot.last.rewiring is not unchanged or snapshot.last.predict:
        note += f" It leaves out {getattr(snapshot.last.rewiring, 'title', _NOT_WEIGHTS)}."
    if snapshot.norms.gamma != 1:
        note += f" It leaves out the gamma of {snapshot.norms.gamma:g} that the image was given."
    description = f"{network.card.description} {note}".strip()
    write_checkpoint(path, tensors, network.card.changed(description=description, scores=""))
    return note
