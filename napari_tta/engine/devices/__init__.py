"""Fitting the work to a device: its memory, and CUDA graphs."""
