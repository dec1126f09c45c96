"""Folders in which a framework saved a FAISS index with its documents."""
