"""Qt widgets that the docks share."""
