"""Training patches, cut from labelled pictures at any angle and scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from skimage.measure import label
from skimage.morphology import skeletonize
from torch.nn import functional

from napari_tta.io.pairing import pair_files
from napari_tta.training.examples import read_case

SIDE = 128
_SPECK_PIXELS = 4
_RANKS = (99, 99.5, 99.9, 99.99, 100)
_CENTRELINE_REACH = 0.75
"""In pixels: just over half a diagonal step, so that a turned centreline stays whole."""


class Patch(NamedTuple):
    """One training example, of SIDE by SIDE pixels."""

    image: np.ndarray
    """(channels, Y, X), in the network's range."""
    mask: np.ndarray
    """(Y, X)"""
    centreline: np.ndarray
    """(Y, X): 1 at the pixels of the mask that must not be lost, and 0 elsewhere."""


Source = Callable[[Generator], Patch]


@dataclass(frozen=True)
class Picture:
    """A labelled 2D image, from which patches are cut."""

    maps: torch.Tensor
    """(1, channels + 2, Y, X): the image with its brightest pixel at 1, its label, the distance to its centreline."""
    percentiles: np.ndarray
    """The image's values at _RANKS."""

    @classmethod
    def read(cls, image_path: Path, label_path: Path, channels: int) -> Self:
        image, labels = read_case(image_path, label_path)
        colours = np.moveaxis(image.expanded("YXC")[..., :3], -1, 0).astype(np.float32)
        values = colours if channels == 3 else colours.mean(axis=0, keepdims=True)
        mask = labels.data > 0
        # Labels that were reduced in size have their thinnest vessels in dashes, which this joins.
        pieces = label(skeletonize(ndimage.gaussian_filter(mask.astype(np.float32), 1) > 0.18))
        line = (pieces > 0) & (np.bincount(pieces.ravel()) > _SPECK_PIXELS)[pieces]
        maps = np.array([*values / values.max(), mask, ndimage.distance_transform_edt(~line)], np.float32)
        return cls(torch.from_numpy(maps)[None], np.percentile(maps[:-2], _RANKS))

    def percentile(self, rank: float) -> float:
        return float(np.interp(rank, _RANKS, self.percentiles))

    def patch(self, rng: Generator, zoom: float, least_radius: float = 0, turned: bool = True) -> Patch:
        """Unless `turned` by any angle, it is turned by right angles, and at a zoom of 1 keeps its pixels' values."""
        sides = np.array(self.maps.shape[:1:-1])
        angle = rng.uniform(0, 2 * math.pi) if turned else rng.integers(4) * math.pi / 2
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        margin = np.minimum(SIDE / 2 / zoom, sides // 2 - 1)
        centre = rng.uniform(margin, sides - margin).round()
        matrix = np.column_stack([turn * [rng.choice([-1, 1]), 1] * SIDE / zoom, 2 * centre - sides]) / sides[:, None]
        grid = functional.affine_grid(torch.tensor(matrix[None]).float(), [1, 1, SIDE, SIDE], align_corners=False)
        maps = functional.grid_sample(self.maps, grid, padding_mode="reflection", align_corners=False)[0].numpy()
        distance = maps[-1] * zoom
        mask = (maps[-2] > 0.5) | (distance < least_radius)
        return Patch(maps[:-2], mask, mask & (distance < _CENTRELINE_REACH * max(1, zoom)))


def read_pictures(folder: Path, channels: int) -> list[Picture]:
    return [Picture.read(*pair, channels) for pair in pair_files(folder / "images", folder / "labels")]


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(image, sigma, axes=(-2, -1), truncate=3)
