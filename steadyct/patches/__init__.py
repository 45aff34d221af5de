"""Classifying separate 24 mm patches with a small network."""
