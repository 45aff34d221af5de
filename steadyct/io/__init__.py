"""Reading scans, checking that they are CT, and writing results atomically."""
