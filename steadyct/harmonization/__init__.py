"""Making scans of any kernel and dose read alike."""
