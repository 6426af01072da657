"""How the bundled models are trained: scripts/train-bundled runs it."""
