"""The tuned numbers of this package, each with what chose it. docs/architecture.md explains the terms."""

# Places that deserve a look (places.py). All by judgement; tests/test_places.py.

PLACE_REACH = 16
"""The widest gap that is looked for."""
GAP_MIN_FACING = 0.6
"""The least cosine between the way a loose end points and the way across the gap."""
LOW_ADIC = 0.5
"""Below this, the heat map marks a spot of doubt."""
SIDE_MIN_FACING = 0.85
"""The same for an end that points at the side of a branch, where no second end confirms the gap."""
SIDE_WEIGHT = 0.5
"""What such a gap counts for, beside one between two ends."""

# Tracing (tracing/). Chosen on drawn tubes and on the train splits' labels; python -m benchmarks.tracing.

PINHOLE_PIXELS = 4
"""A hole of up to so many pixels is a pinhole, however thin the structure around it."""
SPUR_WIDTHS = 1.0
"""A twig is a spur unless it stands out from its trunk by so many of the trunk's widths."""
LOOP_WIDTHS = 5.0
"""A loop that is shorter than so many of its own widths runs around a pinhole."""
CROSSING_SWELLING = 1.25
"""Two branch points may be one crossing if both are so many times as thick as all four arms."""
CROSSING_REACH = 1.5
"""They then count as one so many times as far apart as others do."""
JUNCTION_RADII = 1.5
"""Within so many radii of a branch point, a width would be that of the junction and not of the branch."""
FORK_RADII = 3.0
"""The furthest that a branch point is moved to where its branches' axes meet, in radii of the junction."""
SMOOTHING_PIXELS = 2.5
"""The standard deviation of the Gaussian that takes the pixels' steps out of a path."""
STEPS_PER_RADIUS = 4
"""A thick tube's path is sampled only so finely, and so is smoothed more."""
MOST_ANISOTROPY = 10
"""Paths are sampled at the finest spacing, but no more than so many times in a step along the coarsest axis."""
LEAVING_SLOPE = 0.05
"""An end that touches the field's edge leaves the field if it heads towards that edge by at least this cosine."""
FLAT_END_DROP = 0.16
"""An end is cut flat if its shoulders lie less than so many radii behind its middle. A round one's lie 0.34."""
FLAT_END_PIXELS = 2.25
"""The least radius at which a flat end can be told from a round one, along the coarsest axis. Anisotropy adds to it."""
PROFILE_POINTS = 24
"""Intensity profiles are averaged over so many points of a path, against noise."""
DIAMETER_BY_SOFTNESS = {
    2: ((0.53, 0.63, 0.69, 0.71), (1.0, 0.98, 0.94, 0.91)),
    3: ((0.07, 0.28, 0.43, 0.58, 0.67, 0.72, 0.745), (1.0, 1.02, 1.05, 1.07, 1.05, 1.0, 0.92)),
}
"""By dimensions: a profile's softness, and its tube's diameter over its width at half height.

Softness is the width at a quarter of the height less that at three quarters, over that at half. The values are those
of a band and a disc under Gaussian blur. They stop where any thinner tube would give nearly the same shape.
"""
SOMA_RADII = 2.5
"""A soma is so many times as thick as all that leaves it."""
SOMA_PIXELS = 4.5
"""The least radius of a soma."""
SOMA_SHARE = 0.6
"""A further soma has at least this share of the largest one's radius."""
LUMP_WIDTHS = 2.0
"""A class that is in all no longer than so many of its widths is a lump, and is not even thinned."""
TUBE_WIDTHS = 3.5
"""A piece is a tube if its centrelines are so many times as long as it is wide."""
COMPACT_FILL = 0.1
"""A class in a volume may be an organ if it fills this share of the ellipsoid that has its second moments."""
TUBE_MISFIT = 0.25
"""Such a class is tubular only if the volume of its traced tubes is within this share of its own."""
TUBE_SHARE = 0.25
"""A class is tubular if at least this share of it lies in tubes."""
FIELD_LEVEL = 0.12
"""A field of view begins this far up from the corners' brightness to that of the picture's middle."""
FIELD_ROUNDNESS = 0.98
"""The least roundness of a field of view, where an ellipse has 1 and a rectangle 0.955."""
FIELD_RIM = 0.01
"""An end within this share of the picture's width from the rim of the field of view is no tip."""
