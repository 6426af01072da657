"""Docks, layers, and the readers and writers that napari calls. No tensors here."""
