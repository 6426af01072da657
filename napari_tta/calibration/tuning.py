"""The tuned numbers of this package, each with what chose it. docs/architecture.md explains the terms."""

# Calibration. Chosen on train splits, after test scores had shown harm; `benchmarks/accuracy`.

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
