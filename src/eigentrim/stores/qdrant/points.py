"""Reading and writing one collection's points, in requests that are bounded by bytes."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

from google.protobuf.message import DecodeError
from grpc import RpcError
from pydantic_core import to_json
from qdrant_client import grpc, models
from qdrant_client.conversions.conversion import RestToGrpc

from eigentrim.errors import StoreError
from eigentrim.ids import PointId
from eigentrim.stores.batch import ShardKey, Slice
from eigentrim.stores.qdrant import wire
from eigentrim.stores.qdrant.connection import TIMEOUT, Connection, TooLarge, Transient
from eigentrim.stores.qdrant.point import Point, from_record, order, to_struct, vector_bytes

T = TypeVar("T")
Names = bool | list[str]
"""Which vectors to read: all, none, or those named."""

REQUEST_BYTES = 3_000_000
"""Under the 4 MB that proxies commonly allow."""
_MOST_POINTS = 4096
_FIRST_PAGE = 32
_SEARCH_BATCH = 32
_JSON_BYTES_PER_BYTE = 6
_GRPC_STRIKES = 5


class Points:
    """gRPC carries what it can. Whatever it fails at, or would round, goes by REST."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name
        self._client = connection.client
        self._strikes = 0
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
        payload: bool,
        where: models.Filter | None = None,
        expected: int = 0,
    ) -> Iterator[tuple[list[Point], Slice]]:
        """The points of a range in order, each page with what is left of the range.

        A scroll has no upper bound, so knowing how many are `expected` saves reading past it.
        """

        def page(most: int) -> tuple[list[Point], PointId | None]:
            limit = min(most, expected) if expected > 0 else most
            return self._scroll(part, limit, vectors, payload, where)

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
        while at < len(ids):
            points, asked = self._read(
                "ids",
                vectors,
                lambda n, i=at: self._get(ids[i : i + n], shard_key, vectors, payload),
            )
            self._note_size(vectors, points)
            found += points
            at += asked
        return found

    def random(self, most: int, shard_key: ShardKey, vectors: Names, payload: bool) -> list[Point]:
        """One request's worth of random points."""
        points = self._read(
            "page", vectors, lambda n: self._random(min(n, most), shard_key, vectors, payload)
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
                self._write("upsert", self._upsert, points[start:at], shard_key)
                start, size = at, 0
            size += point_bytes
        self._write("upsert", self._upsert, points[start:], shard_key)

    def delete(self, ids: list[PointId], shard_key: ShardKey) -> None:
        self._write("delete", self._delete, ids, shard_key)

    def _read(self, kind: str, vectors: Names, request: Callable[..., T]) -> T:
        point_bytes = self._point_bytes.get(str(vectors))
        limit = max(1, int(REQUEST_BYTES / point_bytes)) if point_bytes else _FIRST_PAGE
        if self.connection.embedded:  # where every page costs a pass over the collection
            limit = _MOST_POINTS
        while True:
            limit = min(limit, self._caps.get(kind, _MOST_POINTS))
            try:
                return self.connection.call(request, limit)
            except TooLarge:
                if limit == 1:
                    raise
                self._caps[kind] = limit // 2

    def _write(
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
        factor = 1 if self._fast else _JSON_BYTES_PER_BYTE
        for _, vectors, payload in points:
            if isinstance(payload, wire.WirePayload):
                size = sum(map(len, payload.entries))
            else:
                size = len(to_json(payload)) if payload else 0
            yield 96 + size + factor * sum(map(vector_bytes, vectors.values()))

    def _note_size(self, vectors: Names, points: list[Point]) -> None:
        if sample := points[:: max(1, len(points) // _FIRST_PAGE)]:
            self._point_bytes[str(vectors)] = sum(self._sizes(sample)) / len(sample)

    @property
    def _fast(self) -> bool:
        return self._strikes < _GRPC_STRIKES and self._grpc_is_this_server

    @cached_property
    def _grpc_is_this_server(self) -> bool:
        """Whether the gRPC port answers, with the collection that REST shows."""
        if self.connection.grpc_client is None:
            return False
        try:
            request = grpc.ScrollPoints(collection_name=self.name, limit=1)
            scroll = self.connection.grpc_client.grpc_points.Scroll
            by_grpc = self.connection.call(scroll, request, timeout=3).result
        except RpcError:
            return False
        by_rest = self.connection.call(self._client.scroll, self.name, limit=1)[0]
        return [p.id.uuid or p.id.num for p in by_grpc] == [p.id for p in by_rest]

    def _either(self, by_grpc: Callable[[Any], T], by_rest: Callable[[], T]) -> T:
        if not (self._fast and self.connection.grpc_client):
            return by_rest()
        try:
            result = by_grpc(self.connection.grpc_client.grpc_points)
        except (wire.NeedsJson, DecodeError):
            return by_rest()
        except RpcError as error:
            result = by_rest()  # its error, if any, is the one to act on
            self._strikes += 15 if error.code().name == "DEADLINE_EXCEEDED" else 1
            return result
        self._strikes = 0
        return result

    def _selection(self, shard_key: ShardKey, vectors: Names, payload: bool) -> dict[str, Any]:
        return {
            "collection_name": self.name,
            "with_payload": grpc.WithPayloadSelector(enable=payload),
            "with_vectors": RestToGrpc.convert_with_vectors(vectors),
            "shard_key_selector": _wire_key(shard_key),
        }

    def _scroll(
        self, part: Slice, limit: int, vectors: Names, payload: bool, where: models.Filter | None
    ) -> tuple[list[Point], PointId | None]:
        def by_grpc(stub: Any) -> tuple[list[Point], PointId | None]:
            request = grpc.ScrollPoints(
                offset=None if part.start is None else wire.wire_id(part.start),
                limit=limit,
                filter=where and RestToGrpc.convert_filter(where),
                **self._selection(part.shard_key, vectors, payload),
            )
            reply = stub.Scroll(request, timeout=TIMEOUT)
            following = reply.next_page_offset
            more = reply.HasField("next_page_offset")
            return wire.read_points(reply), (following.uuid or following.num) if more else None

        def by_rest() -> tuple[list[Point], Any]:
            records, following = self._client.scroll(
                self.name,
                where,
                limit,
                offset=part.start,
                with_payload=payload,
                with_vectors=vectors,
                shard_key_selector=part.shard_key,
            )
            return [from_record(record) for record in records], following

        return self._either(by_grpc, by_rest)

    def _get(
        self, ids: Sequence[PointId], shard_key: ShardKey, vectors: Names, payload: bool
    ) -> tuple[list[Point], int]:
        def by_grpc(stub: Any) -> list[Point]:
            selection = self._selection(shard_key, vectors, payload)
            request = grpc.GetPoints(ids=[wire.wire_id(i) for i in ids], **selection)
            return wire.read_points(stub.Get(request, timeout=TIMEOUT))

        def by_rest() -> list[Point]:
            records = self._client.retrieve(
                self.name, ids, payload, vectors, shard_key_selector=shard_key
            )
            return [from_record(record) for record in records]

        return self._either(by_grpc, by_rest), len(ids)

    def _random(self, n: int, shard_key: ShardKey, vectors: Names, payload: bool) -> list[Point]:
        def by_grpc(stub: Any) -> list[Point]:
            query = grpc.Query(sample=grpc.Sample.Random)
            selection = self._selection(shard_key, vectors, payload)
            request = grpc.QueryPoints(query=query, limit=n, **selection)
            return wire.read_points(stub.Query(request, timeout=TIMEOUT))

        def by_rest() -> list[Point]:
            reply = self._client.query_points(
                self.name,
                models.SampleQuery(sample=models.Sample.RANDOM),
                limit=n,
                with_payload=payload,
                with_vectors=vectors,
                shard_key_selector=shard_key,
            )
            return [from_record(point) for point in reply.points]

        return self._either(by_grpc, by_rest)

    def _upsert(self, points: list[Point], shard_key: ShardKey) -> bool:
        def by_grpc(stub: Any) -> bool:
            request = wire.upsert_request(points)
            request.collection_name, request.wait = self.name, True
            if shard_key is not None:
                request.shard_key_selector.CopyFrom(_wire_key(shard_key))
            status = stub.Upsert(request, timeout=TIMEOUT).result.status
            return bool(status == grpc.UpdateStatus.Completed)

        def by_rest() -> bool:
            structs = [to_struct(point) for point in points]
            return _completed(self._client.upsert(self.name, structs, shard_key_selector=shard_key))

        return self._either(by_grpc, by_rest)

    def _delete(self, ids: list[PointId], shard_key: ShardKey) -> bool:
        selector = models.PointIdsList(points=list(ids))
        return _completed(self._client.delete(self.name, selector, shard_key_selector=shard_key))


def _completed(result: models.UpdateResult) -> bool:
    return result.status == models.UpdateStatus.COMPLETED


def _wire_key(shard_key: ShardKey) -> Any:
    return None if shard_key is None else RestToGrpc.convert_shard_key_selector(shard_key)
