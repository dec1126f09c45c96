"""A LangChain vector store over a compressed collection; above all, over a FAISS one."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from eigentrim.collection import CompressedCollection
from eigentrim.errors import InputError, require_extra
from eigentrim.integrations.backing import Backing
from eigentrim.integrations.metadata import METADATA, Where, as_stored, narrowing, passes
from eigentrim.stores.batch import unpacked

require_extra("langchain_core", "langchain")

from langchain_core.documents import Document  # noqa: E402
from langchain_core.embeddings import Embeddings  # noqa: E402
from langchain_core.vectorstores import VectorStore  # noqa: E402
from langchain_core.vectorstores.utils import maximal_marginal_relevance  # noqa: E402


class CompressedVectorStore(VectorStore):
    """A payload holds the text under `content_key`, and the metadata beside it or in `metadata`.

    `options` are those of `CompressedCollection.migrate`, for a collection that the first write
    is to make. Every change is saved at once, unless `autosave` is off; then call
    `collection.save()`.
    """

    def __init__(
        self,
        collection: CompressedCollection | str,
        embedding: Embeddings,
        *,
        content_key: str = "page_content",
        autosave: bool = True,
        **options: Any,
    ) -> None:
        self._backing = Backing(collection, autosave, options)
        self._embedding, self._content_key = embedding, content_key

    @property
    def collection(self) -> CompressedCollection:
        return self._backing.collection

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Takes `target=` and the options of `CompressedCollection.migrate`, such as `k=`."""
        if "target" not in kwargs or len(kwargs) == 1:
            raise InputError(
                'say where the collection goes, and its size, as in target="faiss:docs", bytes=32'
            )
        store = cls(target := kwargs.pop("target"), embedding, **kwargs)
        if store._backing.current():
            raise InputError(f"{target} holds documents already; open it, and call add_texts")
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        listed = list(texts)
        for name, given in (("metadatas", metadatas), ("ids", ids)):
            if given and len(given) != len(listed):
                raise InputError(f"there are {len(given):,} {name} for {len(listed):,} texts")
        if names := _named(ids, len(listed)):
            vectors = self._embedding.embed_documents(listed)
            pairs = zip(listed, metadatas or [{}] * len(listed), strict=True)
            payloads = [{self._content_key: text, METADATA: held} for text, held in pairs]
            self._backing.upsert(names, vectors, payloads)
        return names

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        if ids is None:
            raise InputError("give the ids to delete")
        if self._backing.current() is not None:
            with self._backing.changing() as collection:
                collection.delete(ids)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        if (collection := self._backing.current()) is None:
            return []
        found = collection.retrieve(ids)
        return [self._document(i, unpacked(found.payload(row))) for row, i in enumerate(found.ids)]

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return self.similarity_search_by_vector(self._embedding.embed_query(query), k, **kwargs)

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **kwargs: Any
    ) -> list[Document]:
        return [document for document, _ in self._search(embedding, k, kwargs)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        return self._search(self._embedding.embed_query(query), k, kwargs)

    def similarity_search_with_score_by_vector(
        self, embedding: list[float], k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        return self._search(embedding, k, kwargs)

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        vector = self._embedding.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(
            vector, k, fetch_k, lambda_mult, **kwargs
        )

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        found = {d.id: d for d, _ in self._search(embedding, fetch_k, kwargs)}
        if not found:
            return []
        held, transform = self.collection.retrieve(found, vectors=True), self.collection.transform
        compressed = list(transform.documents(held.vectors))
        chosen = maximal_marginal_relevance(
            np.asarray(transform.queries(embedding)), compressed, lambda_mult, k
        )
        return [found[str(held.ids[row])] for row in chosen]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        if (collection := self._backing.current()) is None:
            return float  # there is nothing to score yet
        transform = collection.transform
        if transform.metric == "euclid":
            return self._euclidean_relevance_score_fn
        if transform.unit_input:  # as LangChain's Qdrant store does
            return lambda score: min(max((score + 1) / 2, 0), 1)
        return lambda score: (score / (1 + abs(score)) + 1) / 2  # a product has no bound

    def _search(
        self, vector: list[float], k: int, options: dict[str, Any]
    ) -> list[tuple[Document, float]]:
        where, bar = options.get("filter"), options.get("score_threshold")
        if _is_qdrants(where):
            found = self._nearest(vector, k, where)
        else:
            found = self._nearest_passing(vector, k, where if callable(where) else as_stored(where))
        if bar is None or not found:
            return found
        sign = -1 if self.collection.transform.metric == "euclid" else 1
        return [(document, score) for document, score in found if sign * score >= sign * bar]

    def _nearest(self, vector: list[float], k: int, where: Any) -> list[tuple[Document, float]]:
        hits = self._backing.search(vector, k, where)
        return [(self._document(hit.id, hit.payload), hit.score) for hit in hits]

    def _nearest_passing(
        self, vector: list[float], k: int, where: Where
    ) -> list[tuple[Document, float]]:
        """A function, and a few comparisons, can only be put to the documents themselves."""
        among = None if callable(where) or not where else narrowing(where)
        for limit in (k, 8 * k, 64 * k):
            found = self._nearest(vector, limit, among)
            passing = [pair for pair in found if passes(pair[0].metadata, where)]
            if len(passing) >= k or len(found) < limit:
                return passing[:k]
        exact = self._backing.passing(lambda *p: passes(self._document(*p).metadata, where), among)
        return self._nearest(vector, k, exact)

    def _document(self, point_id: object, payload: dict[str, Any]) -> Document:
        text, nested = payload.pop(self._content_key, ""), payload.get(METADATA)
        metadata = nested if isinstance(nested, dict) and len(payload) == 1 else payload
        return Document(id=str(point_id), page_content=text, metadata=metadata)


def _named(ids: Sequence[str | None] | None, count: int) -> list[str]:
    return [given or str(uuid.uuid4()) for given in ids or [None] * count]


def _is_qdrants(where: Any) -> bool:
    """A qdrant-client Filter, or its JSON form with lists of conditions."""
    if not isinstance(where, dict):
        return not (where is None or callable(where))
    return bool(where) and all(
        name in ("must", "should", "must_not")
        and isinstance(parts, list)
        and any(isinstance(part, dict) for part in parts)
        for name, parts in where.items()
    )
