"""The `has_vector` conditions in a request, wherever its filters and formulas hold them."""

from collections.abc import Callable
from typing import Any

from eigentrim.translation.dialect import Dialect, Node

_NO_CONDITIONS = {
    *("payload", "metadata", "defaults", "batch", "ids", "vector", "vectors", "match", "has_id"),
    *("nearest", "nearest_with_mmr", "recommend", "discover", "context", "relevance_feedback"),
}
_NONE_IN_LISTS = {"points", "points_selector", "query"}
_SCALARS = {int, float, str, bool}


def with_vectors_renamed(dialect: Dialect, node: Node, rename: Callable[[str], str]) -> Node:
    """What has no such condition is not copied."""
    changes: dict[str, Any] = {}
    for name, value in dialect.members(node).items():
        if type(value) in _SCALARS:
            if name == "has_vector" and isinstance(value, str):
                changes[name] = rename(value)
        elif name in _NO_CONDITIONS:
            continue
        elif not isinstance(value, list):
            if (new := with_vectors_renamed(dialect, value, rename)) is not value:
                changes[name] = new
        elif name not in _NONE_IN_LISTS:
            items = [with_vectors_renamed(dialect, item, rename) for item in value]
            if any(new is not old for new, old in zip(items, value, strict=True)):
                changes[name] = items
    return dialect.put(node, **changes) if changes else node


def filters_on_vectors(dialect: Dialect, node: Node) -> bool:
    """Under a stale name, `must_not has_vector` would match every point, and raise no error."""
    return with_vectors_renamed(dialect, node, str) is not node
