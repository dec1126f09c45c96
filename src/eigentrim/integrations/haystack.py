"""Haystack's Qdrant store takes no client, so this subclass wraps the ones that it makes."""

from typing import Any

from eigentrim.client import AsyncCompressedQdrantClient, CompressedQdrantClient
from eigentrim.errors import require_extra

require_extra("haystack_integrations.document_stores.qdrant", "haystack")

from haystack_integrations.document_stores.qdrant import QdrantDocumentStore  # noqa: E402

_WRAPPERS: dict[str, Any] = {
    "_client": CompressedQdrantClient,
    "_async_client": AsyncCompressedQdrantClient,
}


class CompressedQdrantDocumentStore(QdrantDocumentStore):
    """`QdrantDocumentStore`, with the same arguments, for collections that may be compressed."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _WRAPPERS and value is not None:
            value = _WRAPPERS[name](value)
        super().__setattr__(name, value)
