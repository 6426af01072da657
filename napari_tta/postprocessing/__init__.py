"""Probability maps to a mask and a heat map. Runs no network."""
