"""The Batch dock: run a study and review its masks."""
