"""What a front gives the translator: a request, and a way to ask the server about collections.

Failures are raised as the front's own exceptions, which `failures.kind_of` can classify.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from eigentrim.ids import PointId
from eigentrim.stores.batch import ShardKey
from eigentrim.stores.qdrant.arrivals import Noted
from eigentrim.stores.qdrant.claims import Asking
from eigentrim.stores.qdrant.point import Point
from eigentrim.translation.dialect import Dialect, Node


class Events(NamedTuple):
    """Called as these happen, for a front that counts them."""

    reloaded: Callable[[], None] = lambda: None
    mirror_failed: Callable[[], None] = lambda: None


class Reply(Protocol):
    edited: bool

    @property
    def result(self) -> Node: ...


class Request(Protocol):
    operation: str
    """A key of `OPERATIONS`."""
    collection: str
    body: Node
    dialect: Dialect
    awaited: bool

    def send(self, collection: str, body: Node, awaited: bool) -> Reply:
        """Send the request with these in place of its own."""

    def success(self) -> Reply:
        """The reply to a call on a whole collection that needed no request."""


class Upstream(Asking, Noted, Protocol):
    def aliases(self, of: str | None = None) -> dict[str, str]: ...

    def points(
        self, name: str, ids: Sequence[PointId], vector: str | None = None, shard_key: Any = None
    ) -> list[Point]:
        """With that vector alone, or else whole."""

    def is_empty(self, name: str) -> bool: ...

    def shard_keys(self, name: str) -> list[ShardKey]: ...

    def empty(self, name: str, shard_key: ShardKey) -> None: ...

    def sleep(self, seconds: float) -> None: ...

    def alone(self, key: str) -> AbstractContextManager[object]:
        """A lock, for callers that would all ask the server the same thing."""
