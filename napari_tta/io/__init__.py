"""Files to arrays with axes and geometry, and back. Knows nothing of torch or Qt."""
