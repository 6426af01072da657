"""Whole drawn images: a neuron, a stack of axons, and scenes of every kind for training."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from napari_tta.drawing.rendering import Defocus, Microscope, Scene, Staining, render
from napari_tta.drawing.trees import Habit, grow


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def neuron(rng: Generator, side: int = 512) -> Scene:
    """One slice, with a soma in its middle and dendrites all around."""
    habit, centre = Habit(radius=2.4, taper=0.7, branch_spacing=35, winding=0.07), np.array([0, side / 2, side / 2])
    headings = np.arange(6) * math.pi / 3 + rng.normal(0, 0.25, 6)
    branches = [one for heading in headings for one in grow(rng, habit, centre, heading, 0.45 * side, 1.6 * side)]
    return render(rng, branches, Microscope((1, side, side)), Staining(blobs=side // 15), soma_radius=side / 30)


def axon_stack(rng: Generator, shape: tuple[int, int, int] = (32, 256, 256)) -> Scene:
    """A beaded axon that branches through a stack, nearly all of which is empty. Slices are 3 pixels apart."""
    microscope = Microscope(shape, blur=rng.uniform(0.6, 1.4), axial_blur=rng.uniform(2, 4))
    habit = Habit(radius=rng.uniform(1, 2.5), branch_spacing=30, winding=0.09, steepness=0.4)
    root = np.array([shape[0] * microscope.slice_spacing / 2, shape[1] / 2, 0])
    branches = grow(rng, habit, root, 0, shape[2], 4 * shape[2])
    return render(rng, branches, microscope, Staining(rng.uniform(0.2, 0.5), beads=0.04, blobs=shape[2] // 20))


def defocused_stack(rng: Generator, shape: tuple[int, int, int], spacing: float = 3, trees: int = 1) -> Scene:
    """Axons whose light spreads over many slices, and whose branches may be five times dimmer than their trunks."""
    blur = rng.uniform(0.6, 1.6)
    defocus = Defocus(widening=log_uniform(rng, 0.1, 0.8), skew=log_uniform(rng, 0.5, 2))
    microscope = Microscope(shape, spacing, blur, spacing * log_uniform(rng, 0.9, 3), rng.uniform(0, 0.3), defocus)
    habit = Habit(
        radius=log_uniform(rng, 0.8, 3),
        dimming=rng.uniform(0.5, 1),
        branch_spacing=log_uniform(rng, 25, 90),
        winding=log_uniform(rng, 0.05, 0.2),
        steepness=log_uniform(rng, 0.1, 0.7),
    )
    extent, branches = np.array(shape) * [spacing, 1, 1], []
    for _ in range(trees):
        root, heading, gain = extent * rng.uniform(0.3, 0.7, 3), rng.uniform(0, math.pi), log_uniform(rng, 0.3, 1)
        for way in (heading, heading + math.pi):
            tree = grow(rng, habit, root, way, 0.7 * shape[2], shape[2] * log_uniform(rng, 0.8, 2.5))
            branches += [replace(branch, brightness=gain * branch.brightness) for branch in tree]
    staining = Staining(rng.uniform(0.15, 0.55), log_uniform(rng, 0.01, 0.08), blobs=int(log_uniform(rng, 1, 25)))
    return render(rng, branches, microscope, staining)


def random_scene(rng: Generator, shape: tuple[int, int, int]) -> Scene:
    """Tubes from 1 to about 30 pixels wide, from a lone fibre to a thicket, through any usual microscope."""
    blur, radius = log_uniform(rng, 0.45, 1.8), log_uniform(rng, 0.5, 3 if rng.random() < 0.65 else 10)
    if rng.random() < 0.2:
        radius = rng.uniform(4, 16)
    spacing, size = log_uniform(rng, 1, 5), max(1, radius / 2)
    microscope = Microscope(shape, spacing, blur, blur * rng.uniform(1.5, 4), rng.uniform(0, 0.5))
    habit = Habit(
        radius,
        taper=rng.uniform(0.55, 1),
        dimming=rng.uniform(0.55, 1),
        branch_spacing=log_uniform(rng, 15, 120) * size,
        winding=log_uniform(rng, 0.03, 0.25),
        steepness=log_uniform(rng, 0.06, 1),
    )
    extent, branches = np.array(shape) * [spacing, 1, 1], []
    for _ in range(rng.integers(1, 4) if shape[0] == 1 else math.ceil(rng.uniform(3, 14) / size**0.5)):
        root = extent * rng.uniform(0.1, 0.9, 3)
        inwards = math.atan2(*(extent / 2 - root)[1:]) + rng.normal(0, 0.5)
        for heading in (inwards, inwards + math.pi):
            branches += grow(rng, habit, root, heading, shape[2], shape[2] * log_uniform(rng, 1, 4) / size)
    staining = Staining(
        patchiness=rng.uniform(0.05, 0.65) / size**0.5,
        beads=rng.choice([0, log_uniform(rng, 0.01, 0.1)]),
        blobs=rng.choice([0, 1, 1]) * int(log_uniform(rng, 3, 40) * shape[0] ** 0.5),
    )
    return render(rng, branches, microscope, staining, (rng.random() < 0.2) * (rng.uniform(6, 14) + radius))


def photographed(
    rng: Generator, light: np.ndarray, photons: float = 40, background: float = 0.05, read_noise: float = 1.0
) -> np.ndarray:
    """Light with shot noise, in its own units. A light of 1 gives so many `photons`; the read noise counts in those."""
    counts = rng.poisson((light + background) * photons) + read_noise * rng.standard_normal(light.shape, np.float32)
    return (counts / photons).astype(np.float32)
