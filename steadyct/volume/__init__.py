"""The scan as an array: its header, padding, coarse grid and filters."""
