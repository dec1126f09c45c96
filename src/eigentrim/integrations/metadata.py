"""Metadata filters, as LangChain's own FAISS store writes them."""

import operator
from collections.abc import Callable
from typing import Any

from eigentrim.errors import InputError, UntranslatableError
from eigentrim.integrations.conditions import (
    EVERYTHING,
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
from eigentrim.stores.batch import as_json_values

METADATA = "metadata"

Where = dict[str, Any] | Callable[[dict[str, Any]], bool] | None

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": operator.eq,
    "$neq": operator.ne,
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
    "$in": lambda value, choices: value in choices,
    "$nin": lambda value, choices: value not in choices,
}
_OPPOSITES = {"$neq": "$eq", "$nin": "$in"}


def passes(metadata: dict[str, Any], where: Where) -> bool:
    if callable(where):
        return where(metadata)
    return all(_holds(metadata, key, wanted) for key, wanted in (where or {}).items())


def _holds(metadata: dict[str, Any], key: str, wanted: Any) -> bool:
    if key in ("$and", "$or"):
        return (all if key == "$and" else any)(passes(metadata, part) for part in wanted)
    if key == "$not":
        return not passes(metadata, wanted)
    comparisons = _comparisons(key, wanted).items()
    try:
        return all(_COMPARISONS[name](metadata.get(key), to) for name, to in comparisons)
    except TypeError:  # a missing value is neither greater nor less
        return False


def _comparisons(key: str, wanted: Any) -> dict[str, Any]:
    if not isinstance(wanted, dict):
        wanted = {"$in" if isinstance(wanted, list) else "$eq": wanted}
    for name in (key, *wanted) if key.startswith("$") else wanted:
        if name not in _COMPARISONS:
            raise InputError(f"no filter operator {name!r}; there are {', '.join(_COMPARISONS)}")
    return dict(wanted)


def as_stored(value: Any) -> Any:
    """A filter, or a part of one. Metadata is kept as JSON, where a date or a UUID is text."""
    if isinstance(value, dict):
        return {name: as_stored(part) for name, part in value.items()}
    if isinstance(value, list | tuple | set):
        return type(value)(map(as_stored, value))
    if value is None or isinstance(value, str | int | float):
        return value
    return as_json_values({"value": value}, "a filter")["value"]


def narrowing(where: dict[str, Any]) -> Condition:
    """A Qdrant filter that lets through whatever passes, and for most filters nothing else."""
    return _bound(where, True)


def _bound(where: dict[str, Any], above: bool) -> Condition:
    """At least what passes if `above`, and otherwise at most that; a negation needs the other."""
    parts = []
    for key, wanted in where.items():
        if key in ("$and", "$or"):
            parts.append((all_of if key == "$and" else any_of)(_bound(w, above) for w in wanted))
        elif key == "$not":
            parts.append(none_of([_bound(wanted, not above)]))
        else:
            for name, to in _comparisons(key, wanted).items():
                opposite = _OPPOSITES.get(name)
                found = _compared(key, opposite or name, to, above != bool(opposite))
                parts.append(none_of([found]) if opposite else found)
    return all_of(parts)


def _compared(name: str, how: str, to: Any, above: bool) -> Condition:
    try:
        keys = key_of(METADATA, name), key_of(name)
        if not above:  # Qdrant looks inside a list, and LangChain does not
            return any_of(all_of([_test(key, how, to), is_empty(f"{key}[]")]) for key in keys)
        return any_of(_test(key, how, to) for key in keys)
    except UntranslatableError:
        return EVERYTHING if above else NOTHING


def _test(key: str, how: str, to: Any) -> Condition:
    """To Python, True and False are also 1 and 0."""
    values = to if how == "$in" else [to]
    kinds = (str, int, float) if how in ("$eq", "$in") else (int, float)
    if not isinstance(values, list | tuple | set) or not all(isinstance(v, kinds) for v in values):
        raise UntranslatableError
    plain = [int(value) if isinstance(value, bool) else value for value in values]
    test = one_of(key, plain) if str in kinds else in_range(key, **{how[1:]: plain[0]})
    return any_of([test, one_of(key, [b for b in (False, True) if _COMPARISONS[how](b, to)])])
