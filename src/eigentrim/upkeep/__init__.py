"""Keeping a collection good once it is in use: retuning it, and watching for drift."""
