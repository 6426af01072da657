"""Scores to tables and a plot."""
