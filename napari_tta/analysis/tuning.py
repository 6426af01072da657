"""The tuned numbers of this package, each with what chose it. docs/architecture.md explains the terms."""

# Places that deserve a look (places.py). All by judgement; tests/test_places.py.

PLACE_REACH = 16
"""The widest gap that is looked for."""
GAP_MIN_FACING = 0.6
"""The least cosine between the way a loose end points and the way across the gap."""
LOW_ADIC = 0.5
"""Below this, the heat map marks a spot of doubt."""
