"""Bringing scans of any kernel and dose to one resolution and one HU scale."""
