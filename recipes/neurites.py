"""What `neurites` learns from: real dendrites and angiograms, drawn planes and stacks, and frames of noise."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional

from napari_tta.drawing.rendering import Scene
from napari_tta.drawing.specimens import defocused_stack, log_uniform, photographed, random_scene
from recipes.patches import SIDE, Patch, Picture, Source, blurred, read_pictures

CENTRELINE_WEIGHT = 1.5
SCENES = 200
CARD = {
    "channels": 3,
    "context_slices": 1,
    "normalize": "robust",
    "description": "Bright neurites and vessels, 1 to 20 pixels wide, on a dark ground, in images and stacks.",
    "credit": "Trained on fly dendrites (doi:10.1073/pnas.2204577119; Apache-2.0), "
    "ROSSA (Ning et al., ICASSP 2024; MIT) and tubes that napari-tta draws.",
    "licence": "BSD-3-Clause",
}


def sources(data: Path, rng: Generator) -> list[tuple[float, Source]]:
    """With their shares."""
    real = {"dendrite_larva": 0.13, "dendrite_adult": 0.25, "octa_rossa": 0.12}
    stacks = [random_scene(rng, (12, 160, 160)) for _ in range(SCENES)]
    defocused = [
        defocused_stack(rng, (16, 144, 144), rng.uniform(2, 4), int(rng.integers(1, 5))) for _ in range(SCENES)
    ]
    planes = [random_scene(rng, (1, 192, 192)) for _ in range(2 * SCENES)]
    bright: list[tuple[float, Source]] = [
        *((share, partial(_real, read_pictures(data / name / "train", 1))) for name, share in real.items()),
        (0.11, partial(_drawn, stacks)),
        (0.23, partial(_drawn, defocused)),
        (0.09, partial(_drawn, planes)),
    ]
    return [*bright, (0.04, _empty), (0.03, partial(_inverted, [source for _, source in bright]))]


def _real(pictures: list[Picture], rng: Generator) -> Patch:
    picture = pictures[rng.integers(len(pictures))]
    turned = rng.random() < 0.5
    for _ in range(4):  # Much of a picture is black, and teaches little.
        patch = picture.patch(rng, log_uniform(rng, 0.8, 1.25) if turned else 1, turned=turned)
        if patch.mask.mean() > 0.01:
            break
    image = patch.image / picture.percentile(100 - log_uniform(rng, 0.02, 1))
    if rng.random() < 0.3:
        image = image.clip(0) ** log_uniform(rng, 0.7, 1.4)
    if rng.random() < 0.15:
        image = blurred(image, rng.uniform(0.4, 1))
    # A structure may also run straight through a stack, which fades with depth.
    in_stack = rng.random() < 0.15
    if in_stack:
        image = image * (log_uniform(rng, 0.75, 1.33) ** np.arange(-1, 2))[:, None, None]
    if in_stack and rng.random() < 0.3:
        blank = rng.integers(3)
        image[blank] = np.median(image[blank])
        patch = _unlabelled(image) if blank == 1 else patch
    if in_stack or rng.random() < 0.25:
        image = photographed(rng, image.clip(0), log_uniform(rng, 60, 3000), log_uniform(rng, 0.005, 0.1))
    return patch._replace(image=_in_any_range(image * log_uniform(rng, 0.5, 1.8), rng))


def _drawn(scenes: list[Scene], rng: Generator) -> Patch:
    scene = scenes[rng.integers(len(scenes))]
    depth = len(scene.light)
    middle = rng.integers(depth)
    # At a stack's end, and in a plane, a slice is its own neighbour, with the very same noise.
    reach = rng.choice([-1, 1]) * (rng.random() < 0.95)
    slices, order = np.unique(np.clip(middle + reach * np.arange(-1, 2), 0, depth - 1), return_inverse=True)
    top, left = rng.integers(scene.light.shape[1] - SIDE + 1, size=2)
    flips, swap = rng.choice([-1, 1], 2), rng.random() < 0.5

    def cut(array: np.ndarray) -> np.ndarray:
        part = array[..., top : top + SIDE, left : left + SIDE][..., :: flips[0], :: flips[1]]
        return part.swapaxes(-1, -2) if swap else part

    light = cut(scene.light[slices])
    if rng.random() < 0.5:  # Blood cells and organelles mottle a wide tube.
        light = light * np.exp(rng.uniform(0.05, 0.3) * _clouds(rng, len(light), int(log_uniform(rng, 12, 64))))
    image = _in_any_range(_exposed(light, rng)[order], rng)
    return _at_times_bordered(Patch(image, cut(scene.mask[middle]), cut(scene.centreline[middle])), rng)


def _empty(rng: Generator) -> Patch:
    """Noise, stretched over the whole range as a normalisation does that finds nothing else."""
    image = _noisy(np.zeros((rng.choice([1, 3]), SIDE, SIDE), np.float32), rng)
    image -= rng.choice([image.min(), np.median(image)])
    white = np.percentile(image[0, ::2], rng.uniform(98, 100)) * log_uniform(rng, 0.8, 3)
    return _at_times_bordered(_unlabelled(_in_any_range(image / (white or 1), rng)), rng)


def _inverted(bright: list[Source], rng: Generator) -> Patch:
    """The bright ground between dark tubes is no tube, and its empty mask tells calibration to invert the image."""
    return _unlabelled(1 - bright[rng.integers(len(bright))](rng).image.clip(0, 1))


def _at_times_bordered(patch: Patch, rng: Generator) -> Patch:
    """The edge of the zeros that stitching or registration leaves is no tube."""
    if rng.random() > 0.06:
        return patch
    kept = np.rot90(np.broadcast_to(np.arange(SIDE) > rng.integers(4, 50), (SIDE, SIDE)), rng.integers(4))
    return Patch(patch.image * kept, patch.mask & kept, patch.centreline & kept)


def _unlabelled(image: np.ndarray) -> Patch:
    return Patch(image, *np.zeros((2, SIDE, SIDE), bool))


def _exposed(light: np.ndarray, rng: Generator) -> np.ndarray:
    image = _noisy(light, rng)
    sample = image[:, ::3, ::3]
    floor, ground, bright = np.percentile(sample, [0.05, 30, rng.uniform(90, 99.5)])
    black = floor if rng.random() < 0.6 else ground + rng.uniform(0, 0.06)
    # In a sparse stack a percentile lies in the noise, and the tubes are far beyond it.
    white = max(bright, black + 0.04) if rng.random() < 0.15 else ground + log_uniform(rng, 0.3, 3)
    image = ((image - black) / (white - black)).clip(0)
    return (image * 255).round() / 255


def _noisy(light: np.ndarray, rng: Generator) -> np.ndarray:
    """With the glow of tissue, and a camera's noise."""
    background = log_uniform(rng, 0.003, 0.5)
    glow = background * np.exp(rng.uniform(0, 0.4) * _clouds(rng, len(light), rng.integers(2, 6)))
    if rng.random() < 0.4:
        mottling = _clouds(rng, len(light), int(log_uniform(rng, 8, 64)))
        glow *= np.exp(min(0.6, 0.04 / background) * rng.random() * mottling)
    photons = log_uniform(rng, 5, 300) * (1 + 8 * background)
    image = photographed(rng, light + glow, photons, 0, rng.choice([0, 0.04 * photons**0.8 * rng.random()]))
    if rng.random() < 0.3:  # Resampled, denoised or compressed.
        image = blurred(image, rng.uniform(0.4, 1.1))
    if rng.random() < 0.15:
        image[rng.random(image.shape, np.float32) < log_uniform(rng, 1e-4, 5e-3)] += rng.uniform(0.2, 2)
    return image


def _clouds(rng: Generator, slices: int, cells: int) -> np.ndarray:
    """Smooth noise that changes a little from slice to slice."""
    coarse = rng.standard_normal((slices + 1, 1, cells, cells), np.float32)
    coarse = torch.from_numpy(0.9 * coarse[:1] + 0.4 * coarse[1:])
    return functional.interpolate(coarse, (SIDE, SIDE), mode="bilinear")[:, 0].numpy()


def _in_any_range(image: np.ndarray, rng: Generator) -> np.ndarray:
    """As three slices: mostly clipped to 0 and 1, as the card has it, and at times with another gain and offset."""
    image = image.clip(0 if rng.random() < 0.8 else -0.2, 1 if rng.random() < 0.75 else 3)
    if rng.random() < 0.25:
        image = image * log_uniform(rng, 0.5, 1.5) + rng.uniform(-0.1, 0.25)
    return np.broadcast_to(image, (3, SIDE, SIDE))
