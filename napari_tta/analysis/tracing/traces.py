"""The measurements of one class in one plane or volume."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_tta.analysis.tracing.centrelines import Centrelines, centrelines_of
from napari_tta.analysis.tracing.graph import SkeletonGraph
from napari_tta.analysis.tracing.pixels import PixelSet
from napari_tta.analysis.tracing.roots import plant_roots
from napari_tta.analysis.tracing.shape import is_lump, is_tubular
from napari_tta.analysis.tracing.trees import neurons_of, path_distances, sholl_crossings, strahler_orders
from napari_tta.analysis.tracing.widths import image_diameters

Columns = dict[str, np.ndarray]
"""A table, by the names of its columns."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One time point of a mask: its grid, the part of it that is measured, and the image under it."""

    time: int
    spacing: np.ndarray
    unit: str
    field_pixels: int
    """How many pixels a density is taken over."""
    interior: np.ndarray | None
    """True where an end can be a tip, if that is not everywhere."""
    image: np.ndarray | None
    """(channels, *shape)"""


class Trace:
    """One class of a mask at one time point, as centrelines and their measurements.

    A class that is not tubular has no centrelines, and so only its size and its pieces. `roots` is (roots, axes)
    in the spacing's unit, or None to look for somas.
    """

    def __init__(
        self, pixels: PixelSet, label: int, frame: Frame, roots: np.ndarray | None, tubular: bool | None
    ) -> None:
        self.label, self.time, self.spacing, self.unit = label, frame.time, frame.spacing, frame.unit
        self._pixels, self._field_pixels, self._pieces = len(pixels.keys), frame.field_pixels, pixels.count_pieces()
        traced = _tubes(pixels, frame, roots, tubular)
        self.is_tubular = traced is not None
        self.lines = traced or centrelines_of(SkeletonGraph(PixelSet(pixels.keys[:0], pixels.shape), self.spacing), {})
        self.diameter_from = "mask" if frame.image is None else "image"
        self._diameters = self.lines.widths
        if frame.image is not None:
            lines = self.lines
            self._diameters = image_diameters(frame.image, self.spacing, lines.paths, lines.widths, lines.is_clear)

    @cached_property
    def diameters(self) -> np.ndarray:
        """At each point of the centrelines. Where the image gave none: the branch's mean, or else the mask's."""
        paths = self.lines.paths
        filled = np.where(np.isnan(self._diameters), paths.means(self._diameters)[paths.owners], self._diameters)
        return np.where(np.isnan(filled), self.lines.widths, filled)

    @cached_property
    def neurons(self) -> np.ndarray:
        """For each branch, the number of its root from 0."""
        return neurons_of(self.lines)

    @cached_property
    def branches(self) -> Columns:
        lines, paths = self.lines, self.lines.paths
        chords = np.linalg.norm(np.diff(paths.points[paths.ends], axis=1)[:, 0], axis=1)
        columns = {
            "branch": np.arange(len(chords)) + 1,
            "piece": lines.pieces + 1,
            "length": paths.lengths,
            "mean_diameter": paths.means(self._diameters),
            "mask_diameter": paths.means(lines.widths),
            "tortuosity": paths.lengths
            / np.where((lines.nodes[:, 0] != lines.nodes[:, 1]) & (chords > 0), chords, np.nan),
            "ends_in_tip": lines.is_tip.any(axis=1),
        }
        if lines.roots:
            rooted = {"strahler_order": strahler_orders(lines), "path_distance": path_distances(lines)}
            columns |= {"neuron": self.neurons + 1, **rooted}
        return columns

    @cached_property
    def summary(self) -> dict[str, Any]:
        lines, branches = self.lines, self.branches
        pixel, size = math.prod(self.spacing.tolist()), "area" if len(self.spacing) == 2 else "volume"
        length, field = float(branches["length"].sum()), self._field_pixels * pixel
        summary = {
            "length": length,
            "branch_points": len(lines.branch_points),
            "tips": int(lines.is_tip.sum()),
            "branches": len(lines.nodes),
            "pieces": self._pieces,
            "loops": lines.loops,
            "mean_diameter": _weighted_mean(branches["mean_diameter"], branches["length"]),
            "length_density": length / field,
            size: self._pixels * pixel,
            f"{size}_fraction": self._pixels / self._field_pixels,
            f"field_{size}": field,
        }
        if (size, self.unit) == ("volume", "mm"):
            summary["volume_ml"] = summary["volume"] / 1000
        if lines.roots:
            summary["somas"] = sum(map(bool, lines.roots.values()))
            summary["strahler_order"] = int(np.nanmax(branches["strahler_order"]))
            summary["path_distance"] = float(np.nanmax(branches["path_distance"]))
        return summary | {"tubular": self.is_tubular, "diameter_from": self.diameter_from, "unit": self.unit}

    def sholl(self, step: float) -> Columns:
        """The crossings at each radius around each root."""
        counts = [
            sholl_crossings(self.lines, root, self.neurons == number, step)
            for number, root in enumerate(self.lines.roots)
        ]
        return {
            "neuron": np.repeat(np.arange(len(counts)) + 1, [len(one) for one in counts]),
            "radius": np.array([step * (nth + 1) for one in counts for nth in range(len(one))]),
            "crossings": np.array([count for one in counts for count in one], int),
        }


def _tubes(pixels: PixelSet, frame: Frame, roots: np.ndarray | None, tubular: bool | None) -> Centrelines | None:
    if tubular is False or (tubular is None and is_lump(pixels, frame.spacing)):
        return None
    graph = SkeletonGraph(pixels, frame.spacing)
    lines = centrelines_of(graph, plant_roots(graph, roots), frame.interior)
    return lines if tubular or any(lines.roots.values()) or is_tubular(graph.mask, frame.spacing, lines) else None


def _weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    weights = np.where(np.isnan(values), 0, weights)
    return float(np.nansum(values * weights) / weights.sum()) if weights.any() else math.nan
