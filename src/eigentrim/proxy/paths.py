"""Which operation a REST path is, read as Qdrant reads it."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from eigentrim.proxy import deprecated
from eigentrim.translation.operations import OPERATIONS

RECOVERY = "recover_snapshot"
ALIASES = "update_collection_aliases"


class Endpoint(NamedTuple):
    operation: str
    collection: str = ""
    tail: str = ""
    """The path after the collection's name, still encoded."""
    named: tuple[tuple[str, str], ...] = ()
    """The arguments that are in the path."""
    deprecated: tuple[str, str] | None = None
    """The kind and the form, if it is such a call."""


def _patterns() -> list[tuple[list[str], Endpoint]]:
    routes = {route: Endpoint(name) for name, one in OPERATIONS.items() for route in one.rest}
    for kind, forms in deprecated.KINDS.items():
        for form in forms:
            routes[f"POST /points/{kind}/{form}"] = Endpoint(
                deprecated.FORMS[form], deprecated=(kind, form)
            )
    for holder in ("", "/shards/{shard}"):
        for route in ("PUT {}/snapshots/recover", "POST {}/snapshots/upload"):
            routes[route.format(holder)] = Endpoint(RECOVERY)
    for action in ("recover", "recover_from"):
        routes["POST /shards/{shard}/snapshot/partial/" + action] = Endpoint(RECOVERY)
    return [(route.replace("/", " ").split(), endpoint) for route, endpoint in routes.items()]


_PATTERNS = _patterns()


@lru_cache(4096)
def endpoint_of(method: str, raw_path: str) -> Endpoint | None:
    """None for whatever cannot concern a compressed collection."""
    raw = [segment for segment in raw_path.split("/") if segment]
    segments = list(map(unquote, raw))
    if len(segments) < 2 or segments[0] != "collections":
        return None
    if (method, segments[1:]) == ("POST", ["aliases"]):
        return Endpoint(ALIASES)
    words = [method, *segments[2:]]
    for pattern, endpoint in _PATTERNS:
        pairs = list(zip(pattern, words, strict=False))
        if len(pattern) == len(words) and all(a[0] == "{" or a == b for a, b in pairs):
            named = tuple((a[1:-1], b) for a, b in pairs if a[0] == "{")
            tail = "".join(f"/{segment}" for segment in raw[2:])
            return endpoint._replace(collection=segments[1], tail=tail, named=named)
    return None
