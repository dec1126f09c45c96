"""Copying, reconciling, verifying and cutting over. Stores are known by protocol only."""
