"""One module for each file format, with its `SUFFIXES`, `read` and `write`."""
