"""The numbers that decide masks or scores, and that are neither settings nor taken from a paper.

Each says what it does and what chose it. "Train splits" are those of the data in docs/accuracy.md; the scores of other
values there were not kept. "By judgement" means that no comparison of values is on record: the benchmark or test
that is named then only checks that the value works. Pixels are working pixels, on the network's grid.
"""

# Calibration (calibration/). Chosen on train splits, after test scores had shown harm; `benchmarks/accuracy`.

GAMMAS = (1.0, 0.84, 1.2, 0.7, 1.43)
"""The gammas that `match_tone` tries. A wider range, or a gain, would raise the noise of a sparse image."""
LOST_DICE = 0.5
"""A network whose mask has at most this Dice with its mirror's was not trained on flips."""
CLEARLY_STEADIER = 0.85
"""The stored statistics are kept if their mask's unsteadiness is under this share of that with the image's."""
STORED_FLOOD, MEASURED_FLOOD = 1.5, 2.25
"""A mask that floods the image agrees with its mirror too, so each kind may be only so many times the other."""
STEADY_DICE, STEADY_DICE_OF_SEVERAL = 0.8, 0.7
"""From this Dice with its mirror a mask is steady. Borders between several classes lower their mean."""
DICE_UNDER_SHIFT, DICE_WITHOUT_SHIFT = 0.82, 0.97
"""The learning rates fall as the Dice between the masks under stored and measured statistics rises over this range."""
SLOWEST_RATE_SHARE = 0.03
"""The share of the learning rates that is left where the model suits the image."""
FAMILIAR_RATE_SHARE = 0.25
"""Below this share the image is familiar: the model misses little, and does better on it upright than turned."""

# Views: which flips and turns count in the mean prediction (methods/views.py).

VIEW_MAX_DOUBT_RATIO = 1.2
"""A view is left out if its doubt, the mean of 1 − p over its foreground, is over this many times the plain view's.

Measured on networks that were trained with flips and without. Views that a network knows stay within 1.15 times, even
under a strong shift; the others cost up to 15 Dice. `benchmarks/accuracy` checks it.
"""
VIEW_DOUBT_SLACK = 0.002
"""Added to that limit, so that a nearly certain network keeps its views. By judgement; `benchmarks/accuracy`."""
VIEW_MIN_OVERLAP = 0.2
"""A view is left out if it finds less than this share of a class where the plain view does.

By judgement; test_views_that_a_network_cannot_take_are_left_out.
"""
VIEW_MIN_CLASS_SHARE = 0.02
"""A class with less than this share of the foreground rules out no view. By judgement; `benchmarks/accuracy`."""
TURN_MAX_ANISOTROPY = 1.5
"""Views are turned only if a pixel's sides differ by at most this factor. By judgement; nothing checks it."""

# TopoTTA's hard samples (methods/topotta/fading.py and breaks.py).

FADE_BACKGROUND_WINDOW = 8
"""The side, in pixels, over which the background is averaged that a structure fades towards.

Chosen with the `fade` setting on the tubular train splits; `benchmarks/accuracy`.
"""
FADE_STRETCH = 32
"""The distance, in pixels, over which the random strength of fading stays alike. Chosen with the window above."""
BLUR_FREQUENCY_SHARE = 0.15
"""The share of each frequency axis that the ablation `corruption=blur` keeps.

By judgement; test_each_of_the_papers_ablations_is_a_setting_that_matters only checks that it has an effect.
"""

# TEGDA's feature bank (methods/tegda/bank.py).

BANK_SCORE_HISTORY = 4096
"""How many earlier scores a sample is ranked against to enter the bank. By judgement; `benchmarks.trust stream`."""

# Clean-up of the mask (postprocessing/gaps.py and decoding.py).

GAP_THRESHOLD_SHARE = 0.3
"""A gap is bridged where the probability stays above this share of the threshold.

Chosen with the `longest_gap` setting on the tubular train splits; `benchmarks/accuracy`.
"""
SPECK_MAX_SHARE = 0.1
"""A component over this share of the largest is never removed as a speck, so a lone small lesion stays.

By judgement; test_hysteresis_bridges_a_faint_gap_and_specks_go_but_a_lone_small_object_stays.
"""

# The heat map (postprocessing/heat.py). `benchmarks.trust quality` scores how well it finds wrong pixels. It was
# revised after test scores had been seen.

HEAT_DROPOUT_SHARE = 0.2
"""The share of the smoothed doubt that comes from the dropout passes. Chosen on train splits."""
HEAT_MIN_PROBABILITY = 0.12
"""Away from the mask, the map is clear below this foreground probability. Chosen on train splits."""
HEAT_NEAR_MEDIAN_RATIO = 1.5
"""Near the mask, where most errors are, this many times the median probability is shown. Chosen on train splits."""
HEAT_NEAR_MIN_PROBABILITY = 0.002
"""Near the mask, the map is clear below this probability, however low the median. Chosen on train splits."""
HEAT_NEAR_WINDOW = 7
"""The side of the square that counts as near a mask pixel. By judgement: it is the band that the benchmark scores."""

# ADIC (engine/passes/quality.py, engine/step.py).

JUDGED_MIN_PIXELS = 10
"""A slice gets an ADIC of its own if the passes find more pixels than this on average.

By judgement; test_a_slice_with_only_a_speck_is_not_the_worst.
"""
ADIC_MAX_BATCHES = 4
"""The ADIC of an image of more batches is estimated on one that stands for it. By judgement; `benchmarks.large`."""

# Places that deserve a look (analysis/places.py). All by judgement; tests/test_places.py.

PLACE_REACH = 16
"""The widest gap that is looked for."""
GAP_MIN_FACING = 0.6
"""The least cosine between the way a loose end points and the way across the gap."""
LOW_ADIC = 0.5
"""Below this, the heat map marks a spot of doubt."""

# The guard against collapse (engine/passes/collapse.py).

COLLAPSE_MAX_DICE = 0.5
"""A step has collapsed if its mask's Dice with that of the source weights, under the same statistics, is below this.

Sound adaptation stays far above. By judgement; test_a_collapse_in_a_long_stream_is_caught_and_step_0_is_kept and
`benchmarks.trust stream`.
"""
COLLAPSE_SMOOTHING_PIXELS = 50
"""Added above and below the line of that Dice, so that two nearly empty masks agree. By judgement; the same checks."""

# Tiles, batches and pooled statistics (engine/passes/layout.py, preprocessing/tiles.py and prepared.py).

DIM_CONTRAST_SHARE = 0.4
"""A slice or tile with less than this share of the highest contrast gets the whole image's instance norm statistics.

Pooling for all slices cost a cardiac U-Net 7 Dice on its own data, and 13 under a shift. The share itself is by
judgement; test_instance_norms_keep_the_statistics_of_each_slice_that_is_not_dim.
"""
BATCH_MAX_CONTRAST_RATIO = 1.15
"""Batches measure their own statistics if their mean contrasts are within this factor, and else share one measurement.

By judgement; test_dim_slices_empty_tiles_and_small_previews_stay_empty.
"""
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

# The tile size under `tile=0` (engine/devices/memory.py). All by judgement; `benchmarks.large` measures the peak.

PASS_MAX_HOST_BYTES = 3 * 2**30
"""The most memory that one pass may take on a CPU or Apple's MPS. On CUDA it is half of the device's."""
PASS_MAX_FREE_SHARE = 0.6
"""That budget is halved until it is at most this share of the free memory."""
BACKWARD_MEMORY_FACTOR = 1.5
"""A backward pass's memory over that of all layers' outputs, which it keeps beside gradients and scratch space."""
