"""Turn tubes into the light that a microscope sees of them, and into their mask."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal

from napari_tta.drawing.trees import Branch

LEAST_MASK_RADIUS = 2.1
"""In pixels, as in the labels of the dendrites that `neurites` also learns from."""
_LEAST_MASK_SLICES = 1.2
"""The same along Z, in slices, so that a slanted tube stays in one piece."""


@dataclass(frozen=True)
class Defocus:
    """The wider, dimmer light that an open pinhole lets through from far above and below the focal plane."""

    widening: float = 0.5
    """How fast the blur within a slice grows: by this share of itself for each axial blur of distance."""
    skew: float = 1.0
    """How many times further the light reaches down than up, as under spherical aberration."""

    def point_spread(self, sigma: np.ndarray) -> np.ndarray:
        """A (Z, Y, X) kernel whose sum is 1, and whose core has about these standard deviations in voxels."""
        slices, side = np.ceil(sigma[:2] * [6, 10]).astype(int)
        z, y, x = np.ogrid[-slices : slices + 1, -side : side + 1, -side : side + 1]
        distance = z / sigma[0] / self.skew ** (np.sign(z) / 2)
        variance = sigma[1] ** 2 * (1 + (self.widening * distance) ** 2)
        kernel = np.exp(-(y**2 + x**2) / (2 * variance)) / variance / (1 + distance**2 / 3) ** 1.25
        return (kernel / kernel.sum()).astype(np.float32)


@dataclass(frozen=True)
class Microscope:
    """The grid of a stack and its blur. A single slice holds the projection of everything."""

    shape: tuple[int, int, int]
    """(Z, Y, X)"""
    slice_spacing: float = 3.0
    """In pixels, as are the blurs."""
    blur: float = 0.8
    """The standard deviation of the point spread function within a slice."""
    axial_blur: float = 2.5
    haze: float = 0.1
    """The share of light that is spread four times as far."""
    defocus: Defocus | None = None
    """Without it, the point spread function is a Gaussian."""

    def image_of(self, dye: np.ndarray) -> np.ndarray:
        sigma = np.array([self.axial_blur / self.slice_spacing, self.blur, self.blur])
        if self.defocus:
            sharp = signal.fftconvolve(dye, self.defocus.point_spread(sigma), mode="same").clip(0)
        else:
            sharp = ndimage.gaussian_filter(dye, sigma, truncate=3)
        # Two box filters are near enough to a Gaussian, and their cost does not grow with its width.
        haze, box = sharp, 2 * np.ceil(sigma * [2, 5, 5]).astype(int) + 1
        for _ in range(2):
            haze = ndimage.uniform_filter(haze, box)
        return (1 - self.haze) * sharp + self.haze * haze.clip(0)

    def balls(self, centres: np.ndarray, radii: np.ndarray, values: np.ndarray, least_slices: float) -> np.ndarray:
        """The brightest of some balls with soft edges at each voxel. Each reaches at least so far along Z."""
        canvas = np.zeros(self.shape, np.float32)
        centres = centres * [(self.shape[0] > 1) / self.slice_spacing, 1, 1]
        reaches = np.ceil(radii + 0.5)
        for reach in np.unique(reaches):
            slices = np.ceil(max(reach / self.slice_spacing, least_slices + 0.3)) if self.shape[0] > 1 else 0
            half = np.array([slices, reach, reach], int)
            near = (reaches == reach) & (centres >= -half).all(axis=1) & (centres < self.shape + half).all(axis=1)
            radius, value = (one[near].reshape(-1, 1, 1, 1) for one in (radii, values))
            depth = np.maximum(radius / self.slice_spacing, least_slices)
            flat, square, inside = 0, 0.0, True
            for axis, offsets in enumerate(np.ogrid[tuple(slice(-side, side + 1) for side in half)]):
                centre = centres[near, axis].reshape(-1, 1, 1, 1)
                index = centre.round().astype(int) + offsets
                flat = flat * self.shape[axis] + index
                square = square + ((index - centre) / (radius if axis else depth)) ** 2
                inside = inside & (index >= 0) & (index < self.shape[axis])
            cover = (0.5 + np.maximum(radius, 1) * (1 - np.sqrt(square))).clip(0, 1) * value
            drawn = inside & (cover > 0)
            np.maximum.at(canvas.reshape(-1), np.asarray(flat)[drawn], cover[drawn].astype(np.float32))
        return canvas


@dataclass(frozen=True)
class Staining:
    """How unevenly the dye fills a tube, and what else it marks."""

    patchiness: float = 0.3
    """The standard deviation of the log of the brightness along a tube."""
    beads: float = 0.02
    """Bright swellings for each pixel of length."""
    blobs: int = 0
    """Cells and debris beside the tubes, which are no part of the mask."""


@dataclass(frozen=True)
class Scene:
    """A drawn specimen before any noise. Its arrays have the microscope's shape, (Z, Y, X)."""

    light: np.ndarray
    """With the bright tubes at about 1."""
    mask: np.ndarray
    centreline: np.ndarray
    points: np.ndarray
    """(points, 3): the true centreline within the stack, one pixel apart, in pixels along every axis."""


def render(
    rng: Generator, branches: list[Branch], microscope: Microscope, staining: Staining, soma_radius: float = 0
) -> Scene:
    """A soma lies at the start of the first branch, and is part of the mask."""
    rows = [_stained(rng, branch, staining) for branch in branches]
    points = np.concatenate([branch.points for branch in branches])
    if soma_radius:
        rows.append(_lump(rng, points[0], soma_radius, rng.uniform(1, 2)))
    centres, radii, brightness = np.split(np.concatenate(rows), [3, 4], axis=1)
    radii, brightness = radii[:, 0], brightness[:, 0]
    # What is thinner than a pixel is dimmer instead.
    dye = microscope.balls(centres, radii.clip(0.7), brightness * np.minimum(1, radii / 0.7), 0.8)
    mask_radii = np.hypot(radii, microscope.blur).clip(LEAST_MASK_RADIUS)
    mask = microscope.balls(centres, mask_radii, np.ones(len(radii)), _LEAST_MASK_SLICES) > 0.5

    scale = np.array([microscope.slice_spacing, 1, 1])
    points = points * [microscope.shape[0] > 1, 1, 1]
    voxels = (points / scale).round().astype(int)
    within = ((voxels >= 0) & (voxels < microscope.shape)).all(axis=1)
    centreline = np.zeros(microscope.shape, bool)
    centreline[tuple(voxels[within].T)] = True

    if staining.blobs:
        places = rng.random((staining.blobs, 3)) * microscope.shape * scale
        sizes = (0.7 / rng.random(staining.blobs) ** 0.6).clip(max=12)
        blobs = np.concatenate([_lump(rng, *one, rng.uniform(0.1, 1.2)) for one in zip(places, sizes, strict=True)])
        dye = np.maximum(dye, microscope.balls(blobs[:, :3], blobs[:, 3], blobs[:, 4], 0.8))
    light = microscope.image_of(dye)
    level = np.percentile(light[centreline], 80) if centreline.any() else 1
    return Scene(light / np.float32(level), mask, centreline & mask, points[within])


def _stained(rng: Generator, branch: Branch, staining: Staining) -> np.ndarray:
    """Balls that make up the branch, as rows of (Z, Y, X, radius, brightness)."""
    count, size = len(branch.points), max(1, branch.radius)

    def wander(length: float) -> np.ndarray:
        """Smooth noise with a standard deviation of 1."""
        return ndimage.gaussian_filter1d(rng.standard_normal(count), length, mode="wrap") * np.sqrt(3.5 * length)

    width = 1.5 * size
    beads = ndimage.gaussian_filter1d(1.0 * (rng.random(count) < staining.beads / size), width) * 2.5 * width
    beads = beads.clip(max=1.3)
    radii = branch.radius * np.exp(0.12 * wander(4 * size)) + beads * rng.uniform(0.5, 2.2)
    patches = (0.7 * (wander(2 * size) + wander(10 * size))).clip(-2, 1.5)
    brightness = branch.brightness * np.exp(staining.patchiness * patches) * (1 + beads)
    return np.column_stack([branch.points, radii, brightness])[:: max(1, int(branch.radius / 2))]


def _lump(rng: Generator, centre: np.ndarray, radius: float, brightness: float) -> np.ndarray:
    """A few overlapping balls, in the same rows."""
    sizes, shades = rng.uniform(0.7, 1, (2, 4))
    return np.column_stack([centre + rng.normal(0, radius / 4, (4, 3)), radius * sizes, brightness * shades])
