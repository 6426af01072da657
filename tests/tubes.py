"""Tubes of known length and diameter, for the tests and the benchmark of tracing."""

import numpy as np
from scipy import ndimage


def draw(mask, start, stop, radius, spacing=1.0, *, flat=False):
    """Add the pixels within the radius of a line, whose ends are in the spacing's unit."""
    start, stop, spacing = np.array(start, float), np.array(stop, float), np.broadcast_to(spacing, mask.ndim)
    low = np.floor((np.minimum(start, stop) - radius) / spacing).astype(int).clip(0)
    high = np.minimum(np.ceil((np.maximum(start, stop) + radius) / spacing).astype(int) + 1, mask.shape)
    box = tuple(map(slice, low, high))
    offsets = [along * step - at for along, step, at in zip(np.ogrid[box], spacing, start, strict=True)]
    line = stop - start
    share = sum(offset * part for offset, part in zip(offsets, line, strict=True)) / max(line @ line, 1e-12)
    squares = sum((offset - share.clip(0, 1) * part) ** 2 for offset, part in zip(offsets, line, strict=True))
    mask[box] |= (squares <= radius**2) & ((share >= 0) & (share <= 1) if flat else True)
    return mask


def lines(shape, *segments, radius=2.0, spacing=1.0):
    mask = np.zeros(shape, bool)
    for start, stop in segments:
        draw(mask, start, stop, radius, spacing)
    return mask


def tube(length, diameter, spacing, random, *, flat=False):
    """A straight tube at a random angle, and off the pixels' centres."""
    heading = random.normal(size=len(spacing))
    line = length * heading / np.linalg.norm(heading)
    margin = 2 * diameter + 8 + np.array(spacing)
    start = margin + (-line).clip(0) + random.random(len(spacing)) * spacing
    mask = np.zeros(np.ceil((np.abs(line) + 2 * margin) / spacing).astype(int), bool)
    return draw(mask, start, start + line, diameter / 2, spacing, flat=flat)


def photographed(mask, spacing, random, blur=1.0, noise=0.1):
    """Blurred by a Gaussian of so many of the finest pixels, with noise as a share of the tubes' brightness."""
    blurred = ndimage.gaussian_filter(mask.astype(np.float32), blur * min(spacing) / np.array(spacing))
    return 0.2 + blurred + noise * random.standard_normal(mask.shape, np.float32)


def drawn_trace(swc, spacing):
    """The mask of an SWC table whose positions are in voxels and whose radii are in the spacing's unit."""
    points, rows = swc[:, 4:1:-1] * spacing + 12, {int(number): row for row, number in enumerate(swc[:, 0])}
    mask = np.zeros(np.ceil((points.max(axis=0) + 12) / spacing).astype(int), bool)
    length = 0.0
    for row, parent in enumerate(swc[:, 6].astype(int)):
        if parent > 0:
            # Any thinner, and a tube would fall apart between slices.
            draw(mask, points[row], points[rows[parent]], max(swc[row, 5], 0.55 * max(spacing)), spacing)
            length += np.linalg.norm(points[row] - points[rows[parent]])
    return mask, length, points[0] / spacing


def neuron(ndim):
    """A soma of radius 10 at (60, 60), with three dendrites of length 40 and diameter 3."""
    middle = np.array([12, 60, 60])[-ndim:]
    mask = draw(np.zeros(2 * middle, bool), middle, middle, 10)
    for turn in (0.3, 2.2, 4.4):
        draw(mask, middle, middle + 50 * np.array([0, np.sin(turn), np.cos(turn)])[-ndim:], 1.5)
    return mask
