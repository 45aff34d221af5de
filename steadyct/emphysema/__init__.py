"""The statistical test for emphysema, and its subtypes."""
