"""The tabs of the Inspect dock."""
