"""The tuned numbers of this package, each with what chose it. docs/architecture.md explains the terms."""

# ADIC (passes/quality.py, step.py).

JUDGED_MIN_PIXELS = 10
"""A slice gets an ADIC of its own if the passes find more pixels than this on average.

By judgement; test_a_slice_with_only_a_speck_is_not_the_worst.
"""
ADIC_MAX_BATCHES = 4
"""The ADIC of an image of more batches is estimated on one that stands for it. By judgement; `benchmarks.large`."""

# The verdict (passes/support.py).

VERDICT_MAX_BATCHES = 3
"""The most batches on which a mask is sought again. By judgement; `benchmarks.trust verdict`."""

# The guard against collapse (passes/collapse.py).

COLLAPSE_MAX_DICE = 0.5
"""A step has collapsed if its mask's Dice with that of the source weights, under the same statistics, is below this.

Sound adaptation stays far above. By judgement; test_a_collapse_in_a_long_stream_is_caught_and_step_0_is_kept and
`benchmarks.trust stream`.
"""
COLLAPSE_SMOOTHING_PIXELS = 50
"""Added above and below the line of that Dice, so that two nearly empty masks agree. By judgement; the same checks."""

# Pooled statistics (passes/layout.py).

DIM_CONTRAST_SHARE = 0.4
"""A slice or tile with less than this share of the highest contrast gets the whole image's instance norm statistics.

Pooling for all slices cost a cardiac U-Net 7 Dice on its own data, and 13 under a shift. The share itself is by
judgement; test_instance_norms_keep_the_statistics_of_each_slice_that_is_not_dim.
"""
BATCH_MAX_CONTRAST_RATIO = 1.15
"""Batches measure their own statistics if their mean contrasts are within this factor, and else share one measurement.

By judgement; test_dim_slices_empty_tiles_and_small_previews_stay_empty.
"""

# The tile size under `tile=0` (devices/memory.py). All by judgement; `benchmarks.large` measures the peak.

PASS_MAX_HOST_BYTES = 3 * 2**30
"""The most memory that one pass may take on a CPU or Apple's MPS. On CUDA it is half of the device's."""
PASS_MAX_FREE_SHARE = 0.6
"""That budget is halved until it is at most this share of the free memory."""
BACKWARD_MEMORY_FACTOR = 1.5
"""A backward pass's memory over that of all layers' outputs, which it keeps beside gradients and scratch space."""
CLASS_MAP_COPIES = 12
"""The float32 maps of all classes that an update or ADIC holds at once. The factor above covers two classes."""
GPU_SCRATCH_FACTOR = 1.5
WEIGHT_COPIES = 16
"""On a GPU the budget also holds the states of a student, a teacher and Adam, and each step's weights."""

# Teaching (corrections.py and teaching.py); `benchmarks.teaching --split train`.

HELD_MIN_SIZE, HELD_LONGEST_GAP = 20, 12
"""The clean-up of the mask to which unmarked pixels are held. It is TopoTTA's default."""
HELD_VIEWS = 2
"""The views from which `teach` makes that mask."""
TEACHING_CALIBRATED_IMAGES = 3
"""The most images on which `teach` calibrates. By judgement: three can outvote a stray one."""
