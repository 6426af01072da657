"""Scores against labels: of saved masks, and of methods side by side."""
