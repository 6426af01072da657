"""Drawn neurons, with their true masks and centrelines: for training, validation and samples."""
