"""Matching the lungs of two scans, point for point."""
