"""Metadata filters, as LangChain's own FAISS store writes them."""

import operator
from collections.abc import Callable
from typing import Any

from eigentrim.errors import InputError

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


def passes(metadata: dict[str, Any], where: Where) -> bool:
    if callable(where):
        return where(metadata)
    return all(_holds(metadata, key, wanted) for key, wanted in (where or {}).items())


def _holds(metadata: dict[str, Any], key: str, wanted: Any) -> bool:
    if key in ("$and", "$or"):
        return (all if key == "$and" else any)(passes(metadata, part) for part in wanted)
    if key == "$not":
        return not passes(metadata, wanted)
    if not isinstance(wanted, dict):
        wanted = {"$in" if isinstance(wanted, list) else "$eq": wanted}
    for name in (key, *wanted) if key.startswith("$") else wanted:
        if name not in _COMPARISONS:
            raise InputError(f"no filter operator {name!r}; there are {', '.join(_COMPARISONS)}")
    try:
        return all(_COMPARISONS[name](metadata.get(key), to) for name, to in wanted.items())
    except TypeError:  # a missing value is neither greater nor less
        return False
