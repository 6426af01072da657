"""The methods that TopoTTA and TEGDA are compared with."""
