"""Stores for frameworks. LangChain's and LlamaIndex's Qdrant stores take the client as it is."""
