"""Where weights and cards come from: checkpoint files, nnU-Net folders and the user's own code."""
