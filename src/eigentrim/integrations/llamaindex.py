"""A LlamaIndex vector store over a compressed collection; above all, over a FAISS one."""

from collections.abc import Sequence
from typing import Any

from pydantic import PrivateAttr

from eigentrim.collection import CompressedCollection
from eigentrim.errors import InputError, require_extra
from eigentrim.ids import PointId
from eigentrim.integrations.backing import Backing
from eigentrim.integrations.conditions import (
    BOUNDS,
    Condition,
    all_of,
    any_of,
    in_range,
    is_empty,
    key_of,
    none_of,
    one_of,
)

require_extra("llama_index.core", "llamaindex")

from llama_index.core.schema import BaseNode, TextNode  # noqa: E402
from llama_index.core.vector_stores.types import (  # noqa: E402
    BasePydanticVectorStore,
    MetadataFilter,
    MetadataFilters,
    VectorStoreQuery,
    VectorStoreQueryMode,
    VectorStoreQueryResult,
)
from llama_index.core.vector_stores.utils import (  # noqa: E402
    metadata_dict_to_node,
    node_to_metadata_dict,
)

_JOINS = {"and": all_of, "or": any_of, "not": none_of}


class CompressedVectorStore(BasePydanticVectorStore):
    """A payload holds the whole node, as in LlamaIndex's Qdrant store.

    `options` are those of `CompressedCollection.migrate`, for a collection that the first `add`
    is to make. Every change is saved at once, unless `autosave` is off; then call `persist()`.
    """

    stores_text: bool = True
    _backing: Backing = PrivateAttr()

    def __init__(
        self, collection: CompressedCollection | str, *, autosave: bool = True, **options: Any
    ) -> None:
        super().__init__(stores_text=True)
        self._backing = Backing(collection, autosave, options)

    @classmethod
    def class_name(cls) -> str:
        return "CompressedVectorStore"

    @property
    def client(self) -> CompressedCollection:
        return self._backing.collection

    def add(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[str]:
        if last := {node.node_id: node for node in nodes}:
            vectors = [node.get_embedding() for node in last.values()]
            payloads = [node_to_metadata_dict(node) for node in last.values()]
            self._backing.upsert(list(last), vectors, payloads)
        return [node.node_id for node in nodes]

    def delete(self, ref_doc_id: str, **delete_kwargs: Any) -> None:
        self._backing.delete(one_of("doc_id", [ref_doc_id]))

    def delete_nodes(
        self,
        node_ids: list[str] | None = None,
        filters: MetadataFilters | None = None,
        **delete_kwargs: Any,
    ) -> None:
        """With neither ids nor conditions, nothing is deleted: `clear` is for that."""
        if node_ids is not None or (filters and _has_conditions(filters)):
            self._backing.delete(self._where(node_ids, filters))

    def clear(self) -> None:
        self._backing.delete(None)

    def get_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        return [_node(*point) for point in self._backing.points(self._where(node_ids, filters))]

    def query(self, query: VectorStoreQuery, **kwargs: Any) -> VectorStoreQueryResult:
        """`qdrant_filters=` takes a Qdrant filter, as in LlamaIndex's Qdrant store."""
        if query.mode != VectorStoreQueryMode.DEFAULT or query.query_embedding is None:
            raise InputError("this store takes a query embedding, in the default query mode")
        more = [one_of("doc_id", query.doc_ids)] if query.doc_ids else []
        if (given := kwargs.get("qdrant_filters")) is not None:
            more.append(given)
        where = self._where(query.node_ids or None, query.filters, *more)
        hits = self._backing.search(query.query_embedding, query.similarity_top_k, where)
        nodes = [_node(hit.id, hit.payload) for hit in hits]
        return VectorStoreQueryResult(
            nodes, [hit.score for hit in hits], [node.node_id for node in nodes]
        )

    def persist(self, persist_path: str = "", fs: Any = None) -> None:
        """The collection stays in its own folder."""
        self._backing.save()

    def _where(
        self, ids: list[str] | None, filters: MetadataFilters | None, *more: Condition
    ) -> Condition | None:
        parts = [*more, *([] if ids is None else [{"has_id": ids}])]
        if filters and _has_conditions(filters):
            parts.append(self._condition(filters))
        return all_of(parts) if parts else None

    def _condition(self, given: MetadataFilter | MetadataFilters) -> Condition:
        if isinstance(given, MetadataFilters):
            join = _JOINS[given.condition.value if given.condition else "and"]
            return join(map(self._condition, filter(_has_conditions, given.filters)))
        name, how, value = given.key, given.operator.value, given.value
        if how == "text_match_insensitive":
            part = str(value).casefold()
            return self._backing.passing(
                lambda _, held: isinstance(text := held.get(name), str) and part in text.casefold()
            )
        # A dot is part of a name to LlamaIndex, and leads inside one in its Qdrant store.
        keys = list(dict.fromkeys([key_of(name), key_of(*name.split("."))]))
        empty = all_of(map(is_empty, keys))
        if how == "is_empty" or (how == "==" and value is None):
            return empty
        if how in ("!=", "nin"):
            equal = [] if value is None else [_test(key, "in", value) for key in keys]
            return none_of([empty, *equal])
        return any_of(_test(key, how, value) for key in keys)


def _has_conditions(given: MetadataFilter | MetadataFilters) -> bool:
    return isinstance(given, MetadataFilter) or any(map(_has_conditions, given.filters))


def _test(key: str, how: str, value: Any) -> Condition:
    values = value if isinstance(value, list) else [value]
    if how in BOUNDS:
        return in_range(key, **{BOUNDS[how]: value})
    if how == "text_match":
        return {"key": key, "match": {"text": value}}
    if how == "all":
        return all_of(one_of(key, [each]) for each in values)
    if how in ("==", "in", "any", "contains"):
        return one_of(key, values)
    raise InputError(f"this store has no filter operator {how!r}")


def _node(point_id: PointId, payload: dict[str, Any]) -> BaseNode:
    if "_node_content" in payload:
        return metadata_dict_to_node(payload)
    return TextNode(id_=str(point_id), text=payload.pop("text", None) or "", metadata=payload)
