"""Lung density scores by region."""
