"""The adapter between the package and 3D Slicer's scene."""
