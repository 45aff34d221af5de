"""What an analysis leaves on disk: volumes, tables and the one-page report."""
