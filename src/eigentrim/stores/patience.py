"""How long a store that fails is tried again."""

PATIENCE = 120.0
"""Seconds for which one request is retried; long enough for a server to restart."""
