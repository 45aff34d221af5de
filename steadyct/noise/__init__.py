"""The non-central Gamma mixture and noise stabilization."""
