"""A module for each file format, with `SUFFIXES`, `read`, `write`, and `software`, which names a file's writer."""

SOFTWARE = "napari-tta"
"""Stamped into every file that is written, so that a result is never taken for an image to segment."""
