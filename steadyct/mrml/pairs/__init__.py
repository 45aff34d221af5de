"""Two scans of one chest in the scene: a follow-up, or air trapping."""
