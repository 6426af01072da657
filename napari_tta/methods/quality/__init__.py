"""Estimates of a mask's quality that need no label, from passes with dropout."""
