"""Checkpoints to networks with model cards, and images to what those networks take."""
