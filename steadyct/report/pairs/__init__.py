"""Reporting on two scans of one chest: a follow-up, or air trapping."""
