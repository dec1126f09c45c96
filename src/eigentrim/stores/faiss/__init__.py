"""FAISS: index files as a source, and the folders that hold compressed collections."""
