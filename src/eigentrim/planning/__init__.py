"""Fitting a transform, and choosing its method, size and codec."""
