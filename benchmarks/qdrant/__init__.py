"""Qdrant as it is, under its own quantisation, and with eigentrim, on a real server."""
