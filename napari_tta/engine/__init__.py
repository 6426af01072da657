"""The stream of images: state, seeds, tiling, history and replay. Knows no single method, and nothing of Qt."""
