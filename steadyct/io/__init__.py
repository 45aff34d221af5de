"""Reading scans, masks and lists, and writing results."""
