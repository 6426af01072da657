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

# Black and white under `robust` (levels.py). tests/preprocessing/test_levels.py draws a case for each.

WHITE_PERCENTILE = 99.5
"""The percentile that is white, unless the image is sparse; as many values lie under black. By judgement."""
SIGNAL_MIN_SNR = 5
"""A pixel is signal if it lies over the background by so many times the usual step between neighbours. By judgement."""
WHITE_SIGNAL_PERCENTILE = 90
"""In a sparse image, the percentile of the signal that is white. By judgement."""
WHITE_MIN_SNR = 10
"""White lies at least so many times the noise over black, so that noise is never stretched further. By judgement."""
LEAST_SPREAD = 0.08
"""`robust_zscore` divides by at least this share of white, so that a sparse image's noise stays small. By judgement."""
PADDING_MIN_GAP = 3
"""Zeros are padding if the other values start so many times further from zero than their lowest quarter is wide."""
NOISE_BLOCK, NOISE_MIN_BLOCKS = 4, 64
"""The side of the blocks whose means tell structure from noise, and how many a plane needs to be judged."""
NOISE_MAX_SCORE = 8
"""In a plane of noise neither a block's mean nor the variance of these means is so many standard errors off.

Gaussian noise and shot noise down to a photon in twenty pixels stay under it.
"""
FADING_MIN_RATIO = 2
"""A stack is brightened with depth only if its white falls by more than this factor. By judgement."""
FADING_MAX_UNLIKENESS, FADING_MIN_SHARE = 2, 0.75
"""So many of its slices must also match the bright ones within this factor, in amount of structure and in sharpness.

By judgement; sparse axon stacks, whose dim slices hold blur, do not.
"""
