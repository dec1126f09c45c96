"""The drop-in client, which makes a compressed Qdrant collection look like the original."""

from eigentrim.client.shells import AsyncCompressedQdrantClient, CompressedQdrantClient

__all__ = ["AsyncCompressedQdrantClient", "CompressedQdrantClient"]
