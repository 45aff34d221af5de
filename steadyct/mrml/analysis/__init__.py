"""Emphysema Test's analysis as nodes: making, redrawing and restoring them."""
