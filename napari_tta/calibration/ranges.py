"""The intensity ranges in which a network may have been trained, as fields of its card."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from napari_tta.models.runtime.network import Network

Fields = dict[str, Any]

_UNIT: Fields = {"normalize": "robust", "mean": (0.0,), "std": (1.0,)}
_BYTES: Fields = _UNIT | {"std": (1 / 255,)}
STANDARD: Fields = _UNIT | {"normalize": "robust_zscore"}
_FLAT_SIDE, _FLAT_VALUE = 32, 16
_UNIT_MAX_MEAN = 4


def candidate_ranges(network: Network, standardized: Tensor) -> tuple[list[Fields], list[Fields]]:
    """The likely ranges and the other usual ones. `standardized` is a batch of mean 0 and standard deviation 1."""
    if not len(standardized):  # The parts that were read are blank, but the rest of the image may not be.
        card = network.card
        standardized = torch.linspace(-1.7, 1.7, _FLAT_SIDE).expand(1, card.channels, *[_FLAT_SIDE] * card.dimensions)
    trained = _training_moments(network, standardized) if network.anatomy.batch_norms else None
    if trained is None:
        return [STANDARD], [_UNIT, _BYTES]
    means, gain = trained
    own = _by_image_channel(standardized.movedim(1, -1).flatten(0, -2).mean(dim=0).numpy(), network)
    # Each colour gets the training data's mean, and all keep their share of the contrast.
    matched = STANDARD | {"mean": _rounded(own - means / gain), "std": _rounded([1 / gain])}
    return [matched, *([_UNIT if means.mean() < _UNIT_MAX_MEAN else _BYTES] if means.min() > 0 else [])], []


class _Reached(Exception):
    """Ends a pass at the first batch norm, with that layer's input."""


@torch.no_grad()
def _training_moments(network: Network, standardized: Tensor) -> tuple[np.ndarray, float] | None:
    """The training images' mean for each channel, and the gain that gives the batch their contrast.

    The first batch norm has stored the moments of its input, which in most networks is linear in the image.
    """
    name, card = network.anatomy.batch_norms[0], network.card

    def stop(layer: nn.Module, forward: Any, features: Tensor) -> None:
        raise _Reached(features.float().cpu())

    def features_of(images: Tensor) -> Tensor:
        try:
            network.logits(images.to(network.hardware.device), network.source_weights, {name: stop})
        except _Reached as reached:
            return reached.args[0]
        raise AssertionError(name)

    layer: Any = network.layer(name)
    colours = torch.cat([torch.zeros(1, card.image_channels), torch.eye(card.image_channels)]) * _FLAT_VALUE
    shape = card.patch or (_FLAT_SIDE,) * card.dimensions
    flat = colours.repeat(1, card.channels // card.image_channels)[..., *[None] * card.dimensions].expand(
        -1, -1, *shape
    )
    responses = torch.cat([features_of(one[None]).flatten(2).median(dim=2).values for one in flat]).numpy()
    slopes = (responses[1:] - responses[0]).T / _FLAT_VALUE
    means = np.linalg.lstsq(slopes, layer.running_mean.cpu().numpy() - responses[0], rcond=1e-3)[0]
    centred = standardized - standardized.mean(dim=[0, *range(2, standardized.ndim)], keepdim=True)
    variance = features_of(centred).transpose(0, 1).flatten(1).var(dim=1, correction=0).sum()
    gain = float((layer.running_var.sum().cpu() / variance).sqrt())
    return (means, gain) if 0 < gain < np.inf and np.isfinite(means).all() else None


def _by_image_channel(values: np.ndarray, network: Network) -> np.ndarray:
    return values.reshape(-1, network.card.image_channels).mean(axis=0)


def _rounded(values: Any) -> tuple[float, ...]:
    return tuple(float(f"{value:.3g}") for value in values)
