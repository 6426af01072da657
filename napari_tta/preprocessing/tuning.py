"""The tuned numbers of this package, each with what chose it. docs/architecture.md explains the terms."""

# Tiles, and those that stand for a whole image (tiles.py and prepared.py).

REFERENCE_SIDE = {2: 256, 3: 64}
"""By the network's dimensions, the side of the tiles that stand for a large image in its statistics and its ADIC.

By judgement; test_a_tiled_run_has_no_seams_and_agrees_with_the_whole and `benchmarks.large`.
"""
REFERENCE_MIN_TILES = 4
"""The fewest such tiles, where the image has that many. By judgement; the same checks."""
REGION_CONTEXT_TILES = 8
"""How many such tiles give a previewed region the statistics of its whole image.

By judgement; test_dim_slices_empty_tiles_and_small_previews_stay_empty.
"""
TILE_OVERLAP_DIVISOR = 6
"""Neighbouring tiles overlap by at least their side over this.

By judgement; test_a_tiled_run_has_no_seams_and_agrees_with_the_whole and `benchmarks.large`.
"""
TILES_PER_BATCH = {2: 2, 3: 1}
"""By the network's dimensions, how many tiles share the pixels of one pass. By judgement; the same checks."""
LARGE_IMAGE_PASSES = 8
"""An image with the pixels of more passes than this gets passes of half the size, to leave memory for its arrays.

By judgement; `benchmarks.large` measures the peak.
"""
