"""Passes of a network over a whole image, in batches of slices or tiles."""
