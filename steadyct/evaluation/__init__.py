"""Measuring tools: a generated chest, scan simulators, noise analysis and comparison."""
