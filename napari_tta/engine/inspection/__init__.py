"""What the Inspect dock shows of a step: scores, places, pseudo-breaks and sweeps."""
