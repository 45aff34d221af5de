"""What the three modules' widgets share."""
