"""Output folders that are written whole, and never over a file of the user's."""
