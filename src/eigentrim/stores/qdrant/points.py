"""Reading and writing one collection's points, in requests that are bounded by bytes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic_core import to_json
from qdrant_client import models

from eigentrim.errors import StoreError
from eigentrim.ids import PointId
from eigentrim.stores.batch import ShardKey, Slice
from eigentrim.stores.qdrant import wire
from eigentrim.stores.qdrant.connection import Connection, ReplyTooLarge, reply_limited
from eigentrim.stores.qdrant.failures import NotFound, Refused, TooLarge, Transient
from eigentrim.stores.qdrant.point import Point, order, vector_bytes
from eigentrim.stores.qdrant.transport import Names, Transport

REQUEST_BYTES = 3_000_000
"""Under the 4 MB that proxies commonly allow."""
_MOST_POINTS = 4096
_MOST_READ = 2048
"""The server builds a reply whole, even one that we then drop as too large."""
_FIRST_PAGE = 32
_LAST_POINTS = 4
_SEARCH_BATCH = 32
_JSON_BYTES_PER_BYTE = 6


class Points:
    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name
        self._client, self._send = connection.client, Transport(connection, name)
        self._caps: dict[str, int] = {}
        self._point_bytes: dict[str, float] = {}
        self.fence: Callable[[], None] = lambda: None
        """Called before every attempt to write; it raises if this process may no longer write."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Points, (self.connection, self.name)

    def pages(
        self,
        part: Slice,
        vectors: Names,
        payload: Names,
        where: models.Filter | None = None,
        expected: int = 0,
    ) -> Iterator[tuple[list[Point], Slice]]:
        """The points of a range in order, each page with what is left of the range.

        A scroll has no upper bound, so knowing how many are `expected` saves reading past it.
        """

        def page(most: int) -> tuple[list[Point], PointId | None]:
            limit = min(most, expected) if expected > 0 else most
            return self._send.scroll(part, limit, vectors, payload, where)

        while not part.done:
            points, following = self._read("page", vectors, page)
            expected -= len(points)
            self._note_size(vectors, points)
            if part.end is not None and (following is None or order(following) >= order(part.end)):
                points, following = [p for p in points if order(p.id) < order(part.end)], None
            part = part.model_copy(update={"start": following, "done": following is None})
            yield points, part

    def retrieve(
        self, ids: Sequence[PointId], shard_key: ShardKey, vectors: Names, payload: bool
    ) -> list[Point]:
        found: list[Point] = []
        at = 0

        def some_more(most: int) -> tuple[list[Point], int]:
            return self._send.get(ids[at : at + most], shard_key, vectors, payload), most

        while at < len(ids):
            try:
                points, asked = self._read("ids", vectors, some_more)
            except NotFound, Refused:
                if shard_key is None or shard_key in self._shard_keys():
                    raise
                return []
            self._note_size(vectors, points)
            found += points
            at += asked
        return found

    def _shard_keys(self) -> set[ShardKey]:
        cluster = self.connection.call(self._client.collection_cluster_info, self.name)
        shards: list[Any] = [*cluster.local_shards, *cluster.remote_shards]
        return {shard.shard_key for shard in shards}

    def random(self, most: int, shard_key: ShardKey, vectors: Names, payload: bool) -> list[Point]:
        """One request's worth of random points."""
        points = self._read(
            "page", vectors, lambda n: self._send.random(min(n, most), shard_key, vectors, payload)
        )
        self._note_size(vectors, points)
        return points

    def search(self, requests: list[models.QueryRequest]) -> list[list[models.ScoredPoint]]:
        found: list[list[models.ScoredPoint]] = []

        def some_more(most: int) -> list[Any]:
            part = requests[len(found) :][: min(most, _SEARCH_BATCH)]
            return self._client.query_batch_points(self.name, part)

        while len(found) < len(requests):
            found += [reply.points for reply in self._read("search", False, some_more)]
        return found

    def count(self, shard_key: ShardKey = None, where: models.Filter | None = None) -> int:
        """Exact, unless strict mode forbids that."""

        def counted(exact: bool) -> int:
            return self.connection.call(
                self._client.count, self.name, where, exact, shard_key_selector=shard_key
            ).count

        try:
            return counted(True)
        except StoreError as error:
            if "exact" not in str(error).lower():
                raise
            return counted(False)

    def upsert(self, points: list[Point], shard_key: ShardKey) -> None:
        start, size = 0, 0
        for at, point_bytes in enumerate(self._sizes(points)):
            if size and size + point_bytes > REQUEST_BYTES:
                self._write("upsert", self._send.upsert, points[start:at], shard_key)
                start, size = at, 0
            size += point_bytes
        self._write("upsert", self._send.upsert, points[start:], shard_key)

    def delete(self, ids: list[PointId], shard_key: ShardKey) -> None:
        self._write("delete", self._send.delete, ids, shard_key)

    @property
    def over_grpc(self) -> bool:
        return self._send.fast

    def add_vector(self, name: str, params: models.VectorParams) -> None:
        self.fence()
        self.connection.call(self._send.add_vector, name, params)

    def _read[T](self, kind: str, vectors: Names, request: Callable[..., T]) -> T:
        point_bytes = self._point_bytes.get(str(vectors))
        limit = max(1, int(REQUEST_BYTES / point_bytes)) if point_bytes else _FIRST_PAGE
        limit = min(limit, _MOST_READ)
        if self.connection.embedded:  # where every page costs a pass over the collection
            limit = _MOST_POINTS
        while True:
            limit = min(limit, self._caps.get(kind, _MOST_POINTS))
            limiting = reply_limited.set(limit > 1)
            try:
                return self.connection.call(request, limit)
            except ReplyTooLarge:  # these points are far larger than the last
                limit = max(1, min(limit // 8, _FIRST_PAGE))
            except TooLarge:
                if limit == 1:
                    raise
                self._caps[kind] = limit // 2
            finally:
                reply_limited.reset(limiting)

    def _write[T](
        self, kind: str, send: Callable[[list[T], ShardKey], bool], items: list[T], key: ShardKey
    ) -> None:
        def attempt(part: list[T]) -> None:
            self.fence()
            if not send(part, key):
                raise Transient(f"Qdrant did not finish a write to {self.name!r} in time")

        while items:
            part = items[: self._caps.get(kind, _MOST_POINTS)]
            try:
                self.connection.call(attempt, part)
                items = items[len(part) :]
            except TooLarge as error:
                if len(part) == 1:
                    self._caps.pop(kind, None)
                    point_id = getattr(part[0], "id", part[0])
                    raise StoreError(f"point {point_id!r} is too large to write: {error}") from None
                self._caps[kind] = len(part) // 2

    def _sizes(self, points: list[Point]) -> Iterator[int]:
        factor = 1 if self._send.fast else _JSON_BYTES_PER_BYTE
        for _, vectors, payload in points:
            if isinstance(payload, wire.WirePayload):
                size = sum(map(len, payload.entries))
            else:
                size = len(to_json(payload)) if payload else 0
            yield 96 + size + factor * sum(map(vector_bytes, vectors.values()))

    def _note_size(self, vectors: Names, points: list[Point]) -> None:
        """The next page is likelier to be like the end of this one, so the larger mean counts."""
        samples = points[:: max(1, len(points) // _FIRST_PAGE)], points[-_LAST_POINTS:]
        if points:
            self._point_bytes[str(vectors)] = max(sum(self._sizes(s)) / len(s) for s in samples)
