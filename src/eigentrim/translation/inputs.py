"""The kinds of query, and the vectors and ids that each takes as inputs."""

from collections.abc import Callable, Iterator
from typing import Any

from eigentrim.translation.dialect import Dialect, Node

VECTOR_QUERIES = frozenset(
    {"nearest", "nearest_with_mmr", "recommend", "discover", "context", "relevance_feedback"}
)
OTHER_QUERIES = frozenset({"dbsf", "formula", "fusion", "order_by", "rrf", "sample", "text"})
BARE = "bare"
"""REST takes a lone input for a search of its nearest points."""

_QUERIES = {"nearest", "target"}
_EXAMPLES = {"positive", "negative", "example"}
_HOLDERS = VECTOR_QUERIES | {"pairs", "feedback"}

Change = Callable[[Any, bool], Any]
"""From an input, and whether it is a query and not an example, what to put in its place."""


def query_kind(dialect: Dialect, query: Node) -> str:
    members = dialect.members(query)
    if not members or "model" in members or "indices" in members:
        return BARE
    known = (name for name in members if name in VECTOR_QUERIES or name in OTHER_QUERIES)
    return next(known, next(iter(members)))


def with_inputs_changed(dialect: Dialect, query: Node, kind: str, change: Change) -> Node:
    if kind == BARE:
        return dialect.new("NearestQuery", nearest=change(query, True))
    return _changed(dialect, query, "", change)


def _changed(dialect: Dialect, node: Node, holder: str, change: Change) -> Node:
    changes = {}
    for name, value in dialect.members(node).items():
        if name in _EXAMPLES and holder == "recommend" and isinstance(value, list):
            changes[name] = [change(example, False) for example in value]
        elif name in _QUERIES or name in _EXAMPLES:
            changes[name] = change(value, name in _QUERIES)
        elif name in _HOLDERS and isinstance(value, list):
            changes[name] = [_changed(dialect, item, name, change) for item in value]
        elif name in _HOLDERS:
            changes[name] = _changed(dialect, value, name, change)
    return dialect.put(node, **changes) if changes else node


def strings(dialect: Dialect, expression: Any) -> Iterator[str]:
    if isinstance(expression, str):
        yield expression
    parts = expression if isinstance(expression, list) else dialect.members(expression).values()
    for part in parts:
        yield from strings(dialect, part)
