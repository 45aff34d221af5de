"""The whole analysis of one scan, and the record of its results."""
