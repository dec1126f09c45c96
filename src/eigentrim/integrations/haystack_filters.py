"""Haystack's filters, as Qdrant's."""

import re
from datetime import date, datetime
from typing import Any

from haystack.errors import FilterError

from eigentrim.errors import UntranslatableError
from eigentrim.integrations.conditions import (
    BOUNDS,
    NOTHING,
    Condition,
    all_of,
    any_of,
    in_range,
    is_empty,
    key_of,
    none_of,
    one_of,
)

_OPPOSITES = {"!=": "==", "not in": "in"}
_FIELDS = ("id", "content", "blob", "score", "sparse_embedding", "meta")
_DAY = re.compile(r"\d{4}-\d\d-\d\d([T ]|$)")


def translated(given: Any) -> Condition:
    """Raises `UntranslatableError` for one that is valid, but that only Haystack can apply."""
    leaf = isinstance(given, dict) and "field" in given
    for name in ("operator", "value" if leaf else "conditions"):
        if not isinstance(given, dict) or name not in given:
            raise FilterError(f"{name!r} is missing from the filter {given!r}")
    how = given["operator"]
    if leaf:
        names = str(given["field"]).split(".")
        if names == ["embedding"]:
            raise FilterError("compressed embeddings cannot be filtered on")
        return _compared(key_of(*names if names[0] in _FIELDS else ["meta", *names]), how, given)
    parts = list(map(translated, given["conditions"]))
    if how not in ("AND", "OR", "NOT"):
        raise FilterError(f"no logical operator {how!r}; there are AND, OR and NOT")
    joined = any_of(parts) if how == "OR" else all_of(parts)
    return none_of([joined]) if how == "NOT" else joined


def _compared(key: str, how: str, given: dict[str, Any]) -> Condition:
    value = given["value"]
    if how in _OPPOSITES:
        return none_of([_compared(key, _OPPOSITES[how], given)])
    if how in BOUNDS:
        if isinstance(value, list):
            raise FilterError(f"{how} cannot compare with the list {value!r}")
        if isinstance(value, str) and not (value := _time(value)):
            raise UntranslatableError
        return NOTHING if value is None else in_range(key, **{BOUNDS[how]: value})
    if how not in ("==", "in"):
        raise FilterError(f"no comparison operator {how!r}")
    if how == "in" and not isinstance(value, list):
        raise FilterError(f"'in' and 'not in' need a list, not {value!r}")
    values = value if how == "in" else [value]
    times = [in_range(key, gte=time, lte=time) for time in map(_time, values) if time]
    missing = [is_empty(key)] if any(each is None for each in values) else []
    return any_of([one_of(key, [each for each in values if each is not None]), *times, *missing])


def _time(value: Any) -> date | None:
    try:
        return datetime.fromisoformat(value) if _DAY.match(value) else None
    except TypeError, ValueError:
        return value if isinstance(value, date) else None
