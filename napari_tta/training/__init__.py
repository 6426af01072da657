"""Train a source model from labelled images."""
