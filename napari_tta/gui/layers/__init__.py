"""napari layers to scans, and results to layers in the place of their image."""
