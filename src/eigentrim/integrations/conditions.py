"""Pieces of a Qdrant filter's JSON form, from which each framework's filters are built."""

from collections.abc import Iterable
from datetime import date
from typing import Any

import numpy as np

from eigentrim.errors import UntranslatableError

Condition = dict[str, Any]

EVERYTHING: Condition = {"must": []}
NOTHING: Condition = {"must_not": [EVERYTHING]}
BOUNDS = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}

_EXACT_IN_A_FLOAT = 2**53


def all_of(conditions: Iterable[Condition]) -> Condition:
    return {"must": list(conditions)}


def any_of(conditions: Iterable[Condition]) -> Condition:
    return {"should": listed} if (listed := list(conditions)) else NOTHING


def none_of(conditions: Iterable[Condition]) -> Condition:
    return {"must_not": list(conditions)}


def key_of(*names: Any) -> str:
    """Quoted, so that a name stays a name whatever it holds."""
    if not all(isinstance(name, str) and '"' not in name and "\\" not in name for name in names):
        raise UntranslatableError(f"a filter's key is text with no quote or backslash: {names!r}")
    return ".".join(f'"{name}"' for name in names)


def is_empty(key: str) -> Condition:
    return {"is_empty": {"key": key}}


def one_of(key: str, values: Iterable[Any]) -> Condition:
    """Numbers are equal by value: Qdrant's own match would not find 1.0 by 1."""
    texts, others = [], []
    for value in map(_plain, values):
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, bool) or (isinstance(value, int) and _is_long(value)):
            others.append({"key": key, "match": {"value": value}})
        elif isinstance(value, int | float):
            others.append({"key": key, "range": {"gte": value, "lte": value}})
        else:
            raise UntranslatableError(f"cannot filter {key} by the value {value!r:.80}")
    return any_of([{"key": key, "match": {"any": texts}}, *others] if texts else others)


def in_range(key: str, **bounds: Any) -> Condition:
    """Of numbers, or of times."""
    plain = {name: _plain(bound) for name, bound in bounds.items()}
    for bound in plain.values():
        if isinstance(bound, bool) or not isinstance(bound, int | float | str):
            raise UntranslatableError(f"cannot order {key} by the value {bound!r:.80}")
    return {"key": key, "range": plain}


def _is_long(number: int) -> bool:
    return _EXACT_IN_A_FLOAT <= abs(number) < 2**63


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value
