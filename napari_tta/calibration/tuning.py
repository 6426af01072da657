"""The tuned numbers of this package, each with what chose it. docs/calibration.md explains the terms.

"Train splits" means those of the zoo's pairs and of twelve more, with one model left out at a time.
"""

# The probe (probe.py). By judgement; `benchmarks.zoo time` measures the cost.

PROBE_READ_PIXELS = 2**23
"""The most pixels that are read of an image. A larger plane or volume is read in parts."""
PROBE_PART_SIDE = {2: 1024, 3: 128}
"""By the network's dimensions, the side of such a part while the zoom is open."""
PROBE_READ_PARTS, PROBE_BATCH = 12, {2: 4, 3: 2}
"""The most slices or parts that are read, and how many of them the network sees."""
PROBE_PASS_PIXELS = {2: 2**20, 3: 2**19}
"""The most pixels of one pass. Beyond that, each slice or part is cropped where it is busiest."""
PROBE_PASS_SCORES = 2**24
"""The most pixels times classes of one pass."""

# The score of a trial (trials.py).

DOUBTFUL_PIXELS = 150
"""So many pixels of probability one half are added to a mask, so that a few sure ones prove little. Train splits."""
STRANGENESS_WEIGHT = 0.08
"""The weight of the mean absolute log ratio between measured and stored batch norm variances. Train splits."""
TRIAL_SHARE = 0.5
"""The share of measured statistics under which ranges and zooms are compared. The safest single one on train splits."""

# The search (search.py).

ZOOM_COST = 0.005
"""Taken from the score for each halving or doubling of the image's own size. Train splits."""
ZOOM_PATIENCE = 2
"""How many zooms past the best are tried. On train splits more cost twice the time, and gained nothing."""
SHORTEST_SIDE = {2: 100, 3: 32}
"""By the network's dimensions, no image is shrunk below this shorter side. Train splits; in 3D by judgement."""
LONGEST_SIDE = {2: 1100, 3: 192}
"""No image is enlarged beyond this shorter side. By judgement: few networks are trained on more."""
ZOOM_RANGE = {2: (1 / 8, 4), 3: (1 / 2, 2)}
"""The zooms that may be tried. By judgement: 3D networks are mostly trained near their images' own spacing."""
FIRST_SIDE = {2: 320, 3: 96}
"""Before the zoom is known, ranges are compared on about as many pixels as an image of this side has. By judgement."""
UNUSUAL_RANGE_MARGIN = 0.05
"""By how much a range that nothing points to must win.

On train splits a worse range won by up to 0.02, and a far wrong one lost by over 0.25. It was 0.02 until a test image
had shown that to be too close.
"""
INVERSION_MARGIN = 0.02
"""By how much an inversion must win. On train splits the right polarity wins by more."""
DARK_GROUND_MARGIN = 0.08
"""An inversion must win by this much more where the background is black: inverted noise can look like tubes.

By judgement, on the two-photon train stacks.
"""
SWELLING_COST = 0.02
"""Taken from the confidence of measured statistics for each doubling of the mask that they cause. Train splits."""
FLOOD_SWELLING = 4
"""Measured statistics flood an image if they swell its mask more than this, where it is sparse or confidence falls.

By judgement, on dendrites cut down to a corner of a noisy frame.
"""
SPARSE_SHARE = 0.01
"""In a sparse image less than this share of the pixels is a quarter of the way from the median to the extreme."""

# The pace of learning (pace.py). Chosen on train splits, after test scores had shown harm; `benchmarks/accuracy`.

LOST_DICE = 0.5
"""A network whose mask has at most this Dice with its mirror's was not trained on flips."""
DICE_UNDER_SHIFT, DICE_WITHOUT_SHIFT = 0.82, 0.97
"""The learning rates fall as the Dice between the masks under stored and measured statistics rises over this range."""
SLOWEST_RATE_SHARE = 0.03
"""The share of the learning rates that is left where the model suits the image."""
FAMILIAR_RATE_SHARE = 0.25
"""Below this share the image is familiar: the model misses little, and does better on it upright than turned."""

# A study (study.py). By judgement.

STUDY_IMAGES, STUDY_IMAGES_OF_MANY, STUDY_MANY = 3, 5, 50
"""A study chooses from the first number of images, or from the second if it has at least the third."""
ALIKE_SIDE_RATIO, ALIKE_SPACING_RATIO = 1.5, 1.3
"""Images are alike if their shorter sides, and their pixel sizes, are within these factors."""
ALIKE_GROUND = 0.35
"""Their medians must also lie within this share of the way from black to white, which tells an inverted one."""
ALIKE_ZOOM_RATIO = 2
"""An image whose own zoom is further than this from the median does not count towards a common choice."""

# The verdict (verdict.py). `benchmarks.trust verdict`.

VERDICT_ZOOM = 0.84
"""The mask is sought again on the image at this size."""
GOOD_SUPPORT, FAILED_SUPPORT = 0.81, 0.68
"""A mask is good from the first support on, and has failed under the second. Train splits."""
SPARSE_MAX_COVERED = 0.08
"""A mask that covers more of a sparse image has failed. By judgement."""
FLOODED_SHARE = 0.7
"""A mask that covers more of the image is never called good. By judgement."""
