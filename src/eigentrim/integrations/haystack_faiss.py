"""A Haystack document store over a FAISS collection, and its retriever."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from eigentrim.collection import CompressedCollection
from eigentrim.errors import InputError, UntranslatableError, require_extra, some
from eigentrim.ids import PointId, key_of
from eigentrim.integrations.backing import Backing
from eigentrim.integrations.making import plain
from eigentrim.readers.saved.haystack import qdrant_point
from eigentrim.stores.batch import as_json_values

require_extra("haystack", "haystack")

from haystack import Document, component, default_from_dict, default_to_dict  # noqa: E402
from haystack.document_stores.errors import DuplicateDocumentError  # noqa: E402
from haystack.document_stores.types import (  # noqa: E402
    DuplicatePolicy,
    FilterPolicy,
    apply_filter_policy,
)
from haystack.utils.filters import document_matches_filter  # noqa: E402

from eigentrim.integrations.haystack_filters import translated  # noqa: E402
from eigentrim.integrations.haystack_loading import allow_loading  # noqa: E402

Filters = dict[str, Any] | None


class CompressedDocumentStore:
    """A payload holds the document but for its embedding, as in Haystack's Qdrant store.

    `options` are those of `CompressedCollection.migrate`, for a collection that the first write
    is to make. Every change is saved at once, unless `autosave` is off; then call `save()`.
    """

    def __init__(
        self, collection: CompressedCollection | str, *, autosave: bool = True, **options: Any
    ) -> None:
        self._backing = Backing(collection, autosave, options)
        self._arguments = {"collection": collection, "autosave": autosave, **options}

    @property
    def collection(self) -> CompressedCollection:
        return self._backing.collection

    def to_dict(self) -> dict[str, Any]:
        if not isinstance(self._arguments["collection"], str):
            raise InputError('to save a pipeline, give its store a location, such as "faiss:docs"')
        # Queries and transforms are of no more use once the collection exists.
        return default_to_dict(self, **plain(self._arguments))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return default_from_dict(cls, data)

    def save(self) -> None:
        self._backing.save()

    def count_documents(self) -> int:
        return len(self._backing.current() or ())

    def count_documents_by_filter(self, filters: Filters) -> int:
        collection = self._backing.current()
        return 0 if collection is None else len(collection.ids(self._where(filters)))

    def filter_documents(self, filters: Filters = None) -> list[Document]:
        """They come without embeddings."""
        return [_document(*point) for point in self._backing.points(self._where(filters))]

    def write_documents(
        self, documents: list[Document], policy: DuplicatePolicy = DuplicatePolicy.NONE
    ) -> int:
        if not isinstance(documents, list) or not all(isinstance(d, Document) for d in documents):
            raise InputError("write_documents takes a list of Documents")
        if not documents:
            return 0
        skip, overwrite = policy == DuplicatePolicy.SKIP, policy == DuplicatePolicy.OVERWRITE
        chosen = {d.id: d for d in (reversed(documents) if skip else documents)}
        if len(chosen) < len(documents) and not (skip or overwrite):
            raise DuplicateDocumentError("some of the documents have the same id")
        embedded = {i: d.embedding for i, d in chosen.items() if d.embedding is not None}
        filled = self._backing.make_from(list(embedded), list(embedded.values()))
        with self._backing.changing() as collection:
            held = {} if filled else self._points_of(chosen)
            if held and not (skip or overwrite):
                raise DuplicateDocumentError(f"these documents exist already: {some(held)}")
            written = {held.get(i, i): d for i, d in chosen.items() if not (skip and i in held)}
            full = {i: d for i, d in written.items() if d.embedding is not None}
            bare = {i: d for i, d in written.items() if d.embedding is None}
            vectors = [document.embedding for document in full.values()]
            checked = [as_json_values(_payload(d), i) for i, d in bare.items()]  # all, or none
            collection.upsert(full, vectors, list(map(_payload, full.values())))
            collection.set_payloads(bare, checked, keep_vectors=False)
        return len(documents) if overwrite else len(written)

    def delete_documents(self, document_ids: list[str]) -> None:
        if self._backing.current() is not None:
            with self._backing.changing() as collection:
                collection.delete(self._points_of(document_ids).values())

    def delete_all_documents(self) -> None:
        self._backing.delete(None)

    def delete_by_filter(self, filters: dict[str, Any]) -> int:
        if not filters:
            raise InputError("give a filter, or call delete_all_documents")
        return self._backing.delete(self._where(filters))

    def update_by_filter(self, filters: dict[str, Any], meta: dict[str, Any]) -> int:
        """Merge `meta` into that of the documents that pass. Their codes stay as they are."""
        if self._backing.current() is None:
            return 0
        with self._backing.changing() as collection:
            found = dict(self._backing.points(self._where(filters)))
            payloads = [{**p, "meta": {**(p.get("meta") or {}), **meta}} for p in found.values()]
            collection.set_payloads(found, payloads)
        return len(found)

    def embedding_retrieval(
        self,
        query_embedding: list[float],
        filters: Filters = None,
        top_k: int = 10,
        scale_score: bool = False,
        return_embedding: bool = False,
    ) -> list[Document]:
        hits = self._backing.search(query_embedding, top_k, self._where(filters))
        if not hits:
            return []
        ids, metric = [hit.id for hit in hits], self.collection.transform.metric
        embeddings = self._backing.embeddings(ids) if return_embedding else [None] * len(hits)
        return [
            replace(_document(i, payload), score=_score(s, metric, scale_score), embedding=vector)
            for (i, s, payload), vector in zip(hits, embeddings, strict=True)
        ]

    def _points_of(self, document_ids: Iterable[str]) -> dict[str, PointId]:
        """A document that was copied from Qdrant is still under the UUID that it had there."""
        asked = {key_of(point): i for i in document_ids for point in (i, qdrant_point(i))}
        return {asked[key_of(point)]: point for point in self.collection.retrieve(asked).ids}

    def _where(self, filters: Any) -> Any:
        if not isinstance(filters, dict) or not filters:
            return filters or None  # perhaps a qdrant-client Filter
        try:
            return {"must": [translated(filters)]}
        except UntranslatableError:
            return self._backing.passing(lambda *p: document_matches_filter(filters, _document(*p)))


@component
class CompressedEmbeddingRetriever:
    """The documents of a `CompressedDocumentStore` that are nearest to a query's embedding."""

    def __init__(
        self,
        document_store: CompressedDocumentStore,
        filters: Filters = None,
        top_k: int = 10,
        scale_score: bool = False,
        return_embedding: bool = False,
        filter_policy: FilterPolicy | str = FilterPolicy.REPLACE,
    ) -> None:
        self.document_store, self.filters, self.top_k = document_store, filters, top_k
        self.scale_score, self.return_embedding = scale_score, return_embedding
        self.filter_policy = FilterPolicy(filter_policy)

    def to_dict(self) -> dict[str, Any]:
        return default_to_dict(
            self,
            document_store=self.document_store.to_dict(),
            filters=self.filters,
            top_k=self.top_k,
            scale_score=self.scale_score,
            return_embedding=self.return_embedding,
            filter_policy=self.filter_policy.value,
        )

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return default_from_dict(cls, data)

    @component.output_types(documents=list[Document])
    def run(
        self, query_embedding: list[float], filters: Filters = None, top_k: int | None = None
    ) -> dict[str, list[Document]]:
        found = self.document_store.embedding_retrieval(
            query_embedding,
            apply_filter_policy(self.filter_policy, self.filters, filters),
            self.top_k if top_k is None else top_k,
            self.scale_score,
            self.return_embedding,
        )
        return {"documents": found}

    @component.output_types(documents=list[Document])
    async def run_async(
        self, query_embedding: list[float], filters: Filters = None, top_k: int | None = None
    ) -> dict[str, list[Document]]:
        return await asyncio.to_thread(self.run, query_embedding, filters, top_k)


def _payload(document: Document) -> dict[str, Any]:
    payload = replace(document, embedding=None).to_dict(flatten=False)
    del payload["embedding"]
    return payload


def _document(point_id: PointId, payload: dict[str, Any]) -> Document:
    return Document.from_dict({"id": str(point_id), **payload, "score": None})


def _score(score: float, metric: str, scaled: bool) -> float:
    """Larger is nearer. Scaled, it lies between 0 and 1, as in Haystack's own stores."""
    if metric == "euclid":
        return 1 / (1 + score)
    if not scaled:
        return score
    return (1 + (score if metric == "cosine" else math.tanh(score / 200))) / 2


allow_loading(__name__)
