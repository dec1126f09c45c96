"""Haystack's stores. Its Qdrant store takes no client, so a subclass wraps those that it makes."""

from typing import Any

from eigentrim.client import AsyncCompressedQdrantClient, CompressedQdrantClient
from eigentrim.errors import require_extra

require_extra("haystack_integrations.document_stores.qdrant", "haystack")

from haystack.core.serialization import generate_qualified_class_name  # noqa: E402
from haystack_integrations.document_stores.qdrant import QdrantDocumentStore  # noqa: E402

from eigentrim.integrations.haystack_faiss import (  # noqa: E402
    CompressedDocumentStore,
    CompressedEmbeddingRetriever,
)
from eigentrim.integrations.haystack_loading import allow_loading  # noqa: E402

__all__ = [
    "CompressedDocumentStore",
    "CompressedEmbeddingRetriever",
    "CompressedQdrantDocumentStore",
]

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


def _from_dict(cls: type[QdrantDocumentStore], data: dict[str, Any]) -> Any:
    """Haystack's Qdrant retrievers load their store as the base class, whatever its saved type."""
    ours = data.get("type") == generate_qualified_class_name(CompressedQdrantDocumentStore)
    return _stock_from_dict(CompressedQdrantDocumentStore if ours else cls, data)


_stock_from_dict = vars(QdrantDocumentStore)["from_dict"].__func__
QdrantDocumentStore.from_dict = classmethod(_from_dict)  # type: ignore[method-assign,assignment]
allow_loading(__name__)
