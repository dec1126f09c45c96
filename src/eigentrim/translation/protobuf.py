"""The dialect of gRPC: protobuf messages, which keep the fields that their schema lacks."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.message import Message
from qdrant_client import grpc
from qdrant_client.conversions.conversion import GrpcToRest

from eigentrim.arrays import Floats
from eigentrim.errors import InputError, UntranslatableError
from eigentrim.ids import PointId
from eigentrim.translation.dialect import Node

_SPELLINGS = {
    "collection": ("collection_name",),
    "searches": ("query_points",),
    "shard_key": ("shard_key_selector",),
    "sparse_vectors": ("sparse_vectors_config",),
    "vector": ("vector_name", "vectors", "vectors_config"),
    "with_vector": ("with_vectors",),
}
"""For a REST name, those that a message may have in its place."""
_KINDS = {"NearestQuery": "Query", "Prefetch": "PrefetchQuery"}


@cache
def _field(kind: Any, name: str) -> tuple[str, bool, bool] | None:
    """Its name in this kind of message, whether it is repeated, and whether it can be absent."""
    for spelling in (name, *_SPELLINGS.get(name, ())):
        if issubclass(kind, Message) and (field := kind.DESCRIPTOR.fields_by_name.get(spelling)):
            return spelling, field.is_repeated, field.has_presence
    return None


def _dense(given: Any) -> Any:
    if isinstance(given, grpc.Query):
        raise UntranslatableError("the query is empty, or of a type that eigentrim does not know")
    if given.HasField("dense"):
        return given.dense.data
    held = {field.name for field, _ in given.ListFields()}
    if held == {"data"}:  # as clients before 1.16 send it
        return given.data
    if held & {"document", "image", "object"}:
        raise UntranslatableError(
            "a text or an image would be embedded by the server, where it cannot be projected; "
            "embed it in the application"
        )
    raise InputError("the compressed vector takes one dense vector")


def _only(message: Any) -> Any:
    """The value of the only field of a message that wraps a list or a map."""
    return getattr(message, message.DESCRIPTOR.fields[0].name)


def _without_empty_clauses(value: Any) -> Any:
    """gRPC cannot tell an absent clause from an empty one."""
    if isinstance(value, dict):
        kept = (name for name in value if value[name] or name not in ("must", "should", "must_not"))
        return {name: _without_empty_clauses(value[name]) for name in kept}
    return list(map(_without_empty_clauses, value)) if isinstance(value, list) else value


class Protobuf:
    def get(self, node: Node, name: str) -> Any:
        if (field := _field(node.__class__, name)) is None:
            return None
        spelling, repeated, optional = field
        if repeated:
            return getattr(node, spelling)[:] or None
        return getattr(node, spelling) if not optional or node.HasField(spelling) else None

    def members(self, node: Node) -> Mapping[str, Any]:
        if isinstance(node, grpc.HasVectorCondition):  # whose name, if "", is not listed
            return {"has_vector": node.has_vector}
        return {
            field.name: value[:] if field.is_repeated and not hasattr(value, "keys") else value
            for field, value in (node.ListFields() if isinstance(node, Message) else ())
        }

    def put(self, node: Node, **changes: Any) -> Node:
        copy = type(node)()
        copy.CopyFrom(node)
        for name, value in changes.items():
            self.assign(copy, name, value)
        return copy

    def assign(self, node: Node, name: str, value: Any) -> None:
        spelling, repeated, _ = _field(node.__class__, name) or (name, False, False)
        if value is None or repeated:
            node.ClearField(spelling)
            if value:
                getattr(node, spelling).extend(value)
        elif isinstance(value, Message):
            getattr(node, spelling).CopyFrom(value)
        else:
            setattr(node, spelling, value)

    def new(self, kind: str, **members: Any) -> Node:
        return getattr(grpc, _KINDS.get(kind, kind))(**members)

    def word(self, node: Node, name: str) -> str | None:
        if (number := self.get(node, name)) is None:
            return None
        value = node.DESCRIPTOR.fields_by_name[name].enum_type.values_by_number.get(number)
        return value.name.lower() if value else str(number)

    def point_id(self, given: Any) -> PointId | None:
        if isinstance(given, grpc.VectorInput):
            given = self.get(given, "id")
        return (given.uuid or given.num) if isinstance(given, grpc.PointId) else None

    def is_dense(self, given: Any) -> bool:
        return self.get(given, "dense") is not None

    def as_json(self, node: Node) -> dict[str, Any]:
        is_filter = isinstance(node, grpc.Filter)
        convert = GrpcToRest.convert_filter if is_filter else GrpcToRest.convert_search_params
        try:
            plain = convert(node).model_dump(mode="json", by_alias=True, exclude_none=True)
        except ValueError as error:
            raise InputError("this filter is newer than the installed qdrant-client") from error
        return dict(_without_empty_clauses(plain))

    def matrix(self, given: Sequence[Any], is_query: bool) -> Floats:
        rows = [np.array(_dense(vector), np.float32) for vector in given]
        if len(set(map(len, rows))) > 1:
            raise InputError("vectors must all have the same length")
        return rows[0][None] if len(rows) == 1 else np.array(rows)

    def vectors(self, rows: Floats, like: Any) -> list[Any]:
        return [type(like)(dense={"data": row}) for row in rows.tolist()]

    def named(self, held: Any) -> dict[str, Any]:
        if held is None:
            return {}
        lone, several = (field.name for field in held.DESCRIPTOR.fields[:2])
        if held.HasField(lone):
            return {"": getattr(held, lone)}
        return dict(_only(getattr(held, several)))

    def from_named(self, named: dict[str, Any], like: Any) -> Any:
        held, (lone, several) = type(like)(), (f.name for f in like.DESCRIPTOR.fields[:2])
        if list(named) == [""]:
            getattr(held, lone).CopyFrom(named[""])
            return held
        getattr(held, several).SetInParent()
        for name, value in named.items():
            _only(getattr(held, several))[name].CopyFrom(value)
        return held

    def names(self, selector: Any) -> list[str] | None:
        if isinstance(selector, grpc.WithVectorsSelector):
            selector = self.get(selector, "include")
        return None if selector is None else list(selector.names)

    def selector(self, names: list[str], like: Any) -> Any:
        listed = grpc.VectorsSelector(names=names)
        return listed if isinstance(like, grpc.VectorsSelector) else type(like)(include=listed)

    def selects_any(self, selector: Any) -> bool:
        return selector is not None and bool(selector.enable or selector.include.names)

    def keys(self, node: Node, name: str) -> Iterable[str]:
        if (field := _field(node.__class__, name)) is None:
            return ()
        entries = getattr(node, field[0])
        return list(entries if field[1] else _only(entries))

    def texts(self, node: Node, name: str) -> dict[str, str]:
        entries = getattr(node, name, {}).items()
        return {key: value.string_value for key, value in entries if value.HasField("string_value")}

    def drop(self, node: Node, name: str, keys: Iterable[str]) -> None:
        for key in list(keys):
            del getattr(node, name)[key]
