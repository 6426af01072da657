"""The Measure dock: lengths, branches and diameters of any Labels layer."""
