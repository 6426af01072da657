"""Finding and reading what a study adapts to."""
