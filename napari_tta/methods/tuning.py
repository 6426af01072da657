"""The tuned numbers of this package, each with what chose it. docs/architecture.md explains the terms."""

# Views: which flips and turns count in the mean prediction (views.py).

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

# Learning (learning.py and topotta/crop.py).

TYPICAL_WEIGHT = 0.03
"""Under `relative_steps`, a kernel whose root mean square is this learns at the stated rate.

It only sets the scale of that rate: it is what torch gives a fresh 3×3 convolution of about 40 channels.
"""
LABEL_WINDOW = 15
"""The side, in pixels, of the surroundings that a label must stand out from. Tubular train splits; 9 to 21 do alike."""
LABEL_MAX_THRESHOLD = 0.9
"""A pixel over this probability is always labelled, so that thick structures keep their insides. By judgement."""
CROP_MIN_STRETCH = 64
"""No stretch of a crop is shorter, in pixels, so axes of up to twice this stay whole. By judgement."""

# TopoTTA's hard samples (topotta/fading.py and breaks.py).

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

# TEGDA's feature bank (tegda/bank.py).

BANK_SCORE_HISTORY = 4096
"""How many earlier scores a sample is ranked against to enter the bank. By judgement; `benchmarks.trust stream`."""
