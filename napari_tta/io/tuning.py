"""Numbers that tell one kind of file from another. Each is set by the reason given, and was not fitted."""

LEAST_WHITE = 64
"""Dimmer values are class numbers, which no blur or compression leaves readable."""
JPEG_COLOUR_NOISE = 24
"""How far apart compression may push the red, green and blue of a grey pixel."""
LEAST_SHARE_ON_SLOPES = 0.6
"""Of the greys in a smoothed mask, nearly all lie beside a brighter pixel. Of a class, only a part of its rim does."""
MOST_SHARE_OF_FLAT_GREY = 0.01
"""As a share of the foreground. More is a class of its own, and no soft edge."""
MOST_UNNAMED_CHANNELS = 8
"""A longer axis without a name is more likely a stack's."""
UNEVEN_GAP_SHARE = 0.1
"""Scanners round the positions of slices. A gap that is further off the smallest would misplace them."""
