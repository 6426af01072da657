"""The tuned numbers of this package, each with what chose it. docs/architecture.md explains the terms."""

# Clean-up of the mask (gaps.py and decoding.py).

GAP_THRESHOLD_SHARE = 0.3
"""A gap is bridged where the probability stays above this share of the threshold.

Chosen with the `longest_gap` setting on the tubular train splits; `benchmarks/accuracy`.
"""
SPECK_MAX_SHARE = 0.1
"""A component over this share of the largest is never removed as a speck, so a lone small lesion stays.

By judgement; test_hysteresis_bridges_a_faint_gap_and_specks_go_but_a_lone_small_object_stays.
"""

# The heat map (heat.py). `benchmarks.trust quality` scores how well it finds wrong pixels. It was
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

# Many classes (class_maps.py).

ALL_CLASSES_MAX_BYTES = 2**28
"""Larger maps of probabilities keep only each pixel's likeliest classes. By judgement: the size of an image's cache."""
TOP_CLASSES = 3
"""How many they keep. By judgement; test_the_likeliest_classes_alone_give_the_mask_of_all."""
