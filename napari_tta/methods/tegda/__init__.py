"""TEGDA: Zhou, Wu et al., "Test-time Evaluation-Guided Dynamic Adaptation", MICCAI 2025."""
