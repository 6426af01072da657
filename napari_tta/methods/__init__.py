"""Adaptation methods: tensors in, updates out. The catalogue and the settings import without torch."""
