"""Masks to centrelines, graphs and measurements. `measuring.trace` is the way in."""
