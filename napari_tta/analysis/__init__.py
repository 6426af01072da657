"""Masks to scores and places. Knows nothing of torch or Qt."""
