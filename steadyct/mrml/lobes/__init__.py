"""Fissures in the scene: their surfaces, the points that mark them, and mending."""
