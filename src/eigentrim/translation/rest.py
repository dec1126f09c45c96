"""The dialect of REST: JSON values, and qdrant-client's models, which have the same shape."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from uuid import UUID

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from eigentrim.arrays import Floats, as_floats
from eigentrim.errors import InputError, UntranslatableError
from eigentrim.ids import PointId
from eigentrim.translation.dialect import Node

_SYNONYMS = {"vector": "vectors", "with_vector": "with_vectors"}
_NOTHING: dict[str, Any] = {}


def _fields(node: Node) -> dict[str, Any]:
    if (kind := type(node)) is dict:
        return node  # type: ignore[no-any-return]
    return node.__dict__ if hasattr(kind, "model_dump") else _NOTHING  # isinstance is slow here


def copied[M: BaseModel](model: M) -> M:
    """What `model_copy` gives, in a quarter of its time."""
    copy, put = object.__new__(type(model)), object.__setattr__
    put(copy, "__dict__", model.__dict__.copy())
    put(copy, "__pydantic_fields_set__", model.__pydantic_fields_set__.copy())
    put(copy, "__pydantic_extra__", model.__pydantic_extra__)
    put(copy, "__pydantic_private__", model.__pydantic_private__)
    return copy


def is_inference(given: Any) -> bool:
    """Whether it is a text or an image, for a model to embed."""
    return isinstance(_fields(given).get("model"), str)


class Rest:
    def get(self, node: Node, name: str) -> Any:
        fields = node if type(node) is dict else _fields(node)
        if name in _SYNONYMS and name not in fields:
            name = _SYNONYMS[name]
        return fields.get(name)

    def members(self, node: Node) -> Mapping[str, Any]:
        return {name: value for name, value in _fields(node).items() if value is not None}

    def put(self, node: Node, **changes: Any) -> Node:
        copy = copied(node) if hasattr(node, "model_dump") else dict(_fields(node))
        for name, value in changes.items():
            self.assign(copy, name, value)
        return copy

    def assign(self, node: Node, name: str, value: Any) -> None:
        fields = node if type(node) is dict else node.__dict__  # past pydantic's checks
        if name in _SYNONYMS and name not in fields and _SYNONYMS[name] in fields:
            name = _SYNONYMS[name]
        fields[name] = value
        if fields is not node:
            node.__pydantic_fields_set__.add(name)
        elif value is None:
            del fields[name]

    def new(self, kind: str, **members: Any) -> Node:
        return {name: value for name, value in members.items() if value is not None}

    def word(self, node: Node, name: str) -> str | None:
        value = self.get(node, name)
        return value and str(getattr(value, "value", value)).lower().replace("_", "")

    def point_id(self, given: Any) -> PointId | None:
        if isinstance(given, UUID):
            return str(given)
        return given if isinstance(given, int | str) else None

    def is_dense(self, given: Any) -> bool:
        if isinstance(given, list):
            return bool(given) and not isinstance(given[0], list)
        return isinstance(given, np.ndarray) and given.ndim == 1

    def as_json(self, node: Node) -> dict[str, Any]:
        return dict(to_jsonable_python(node, by_alias=True, exclude_none=True))

    def matrix(self, given: Sequence[Any], is_query: bool) -> Floats:
        if any(map(is_inference, given)):
            given = self.embedded(list(given), is_query)
        rows = (
            as_floats(given[0], "vectors")[None] if len(given) == 1 else as_floats(given, "vectors")
        )
        if rows.ndim != 2:
            raise InputError("the compressed vector takes one dense vector, not several")
        return rows

    def embedded(self, given: list[Any], is_query: bool) -> list[Any]:
        raise UntranslatableError(
            "a text or an image would be embedded by the server, where it cannot be projected; "
            "embed it in the application"
        )

    def vectors(self, rows: Floats, like: Any) -> list[Any]:
        return list(rows)  # which a JSON encoder writes with float32's nine digits

    def named(self, held: Any) -> dict[str, Any]:
        if held is None:
            return {}
        lone = not isinstance(held, dict) or is_inference(held) or type(held.get("size")) is int
        return {"": held} if lone else dict(held)

    def from_named(self, named: dict[str, Any], like: Any) -> Any:
        return named[""] if list(named) == [""] else named

    def names(self, selector: Any) -> list[str] | None:
        return selector if isinstance(selector, list) else None

    def selector(self, names: list[str], like: Any) -> Any:
        return names

    def selects_any(self, selector: Any) -> bool:
        return bool(selector)

    def keys(self, node: Node, name: str) -> Iterable[str]:
        return _fields(self.get(node, name))

    def texts(self, node: Node, name: str) -> dict[str, str]:
        entries = _fields(self.get(node, name))
        return {key: value for key, value in entries.items() if isinstance(value, str)}

    def drop(self, node: Node, name: str, keys: Iterable[str]) -> None:
        dropped, entries = set(keys), _fields(self.get(node, name))
        self.assign(node, name, {k: v for k, v in entries.items() if k not in dropped} or None)
