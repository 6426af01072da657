"""A scan to the network's grid and range, and probability maps back to the scan's grid."""
