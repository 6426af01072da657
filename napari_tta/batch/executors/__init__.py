"""Where a study's work is done: in this process, or on a cluster."""
