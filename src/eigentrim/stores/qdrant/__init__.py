"""Qdrant, on a server or embedded, as a source and as a target."""
