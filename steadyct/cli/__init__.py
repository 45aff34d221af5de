"""The steadyct command."""
