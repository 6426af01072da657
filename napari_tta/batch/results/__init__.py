"""A study's results folder: masks, their records, the summary and the state of streams."""
