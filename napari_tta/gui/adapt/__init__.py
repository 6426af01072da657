"""The Adapt dock: choose an image and a model, run, tune and export."""
