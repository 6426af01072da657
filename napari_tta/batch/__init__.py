"""The same settings over many files."""
