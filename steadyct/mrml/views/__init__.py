"""Showing scans and results in Slicer's slice and 3D views."""
