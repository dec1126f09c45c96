"""Qdrant's filters over the payloads of a FAISS folder, as a server answers without an index."""
