"""Single requests for a collection's points, by gRPC or by REST."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from google.protobuf.message import DecodeError
from grpc import RpcError
from qdrant_client import grpc, models
from qdrant_client.conversions.conversion import RestToGrpc

from eigentrim.ids import PointId
from eigentrim.stores.batch import ShardKey, Slice
from eigentrim.stores.qdrant import wire
from eigentrim.stores.qdrant.connection import TIMEOUT, Connection, ReplyTooLarge, reply_limited
from eigentrim.stores.qdrant.point import Point, from_record, to_struct

Names = bool | list[str]
"""Which vectors, or payload keys, to read: all, none, or those named."""

_GRPC_STRIKES = 5


class Transport:
    """gRPC carries what it can. Whatever it fails at, or would round, goes by REST."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name
        self._client = connection.client
        self._strikes = 0

    @property
    def fast(self) -> bool:
        return self._strikes < _GRPC_STRIKES and self._grpc_is_this_server

    @cached_property
    def _grpc_is_this_server(self) -> bool:
        """Whether the gRPC port answers, with the collection that REST shows."""
        if self.connection.grpc_client is None:
            return False
        try:
            bare = grpc.WithPayloadSelector(enable=False)
            request = grpc.ScrollPoints(collection_name=self.name, limit=1, with_payload=bare)
            scroll = self.connection.grpc_client.grpc_points.Scroll
            by_grpc = self.connection.call(scroll, request, timeout=3).result
        except RpcError:
            return False
        by_rest = self.connection.call(self._client.scroll, self.name, limit=1, with_payload=False)[
            0
        ]
        return [p.id.uuid or p.id.num for p in by_grpc] == [p.id for p in by_rest]

    def _either[T](self, by_grpc: Callable[[Any], T], by_rest: Callable[[], T]) -> T:
        if not (self.fast and self.connection.grpc_client):
            return by_rest()
        try:
            result = by_grpc(self.connection.grpc_client.grpc_points)
        except wire.NeedsJson, DecodeError:
            return by_rest()
        except RpcError as error:
            if error.code().name == "RESOURCE_EXHAUSTED" and "larger than" in str(error.details()):
                if reply_limited.get():
                    raise ReplyTooLarge("a reply is too large") from None
                return by_rest()
            result = by_rest()  # its error, if any, is the one to act on
            self._strikes += 15 if error.code().name == "DEADLINE_EXCEEDED" else 1
            return result
        self._strikes = 0
        return result

    def _selection(self, shard_key: ShardKey, vectors: Names, payload: Names) -> dict[str, Any]:
        return {
            "collection_name": self.name,
            "with_payload": RestToGrpc.convert_with_payload_interface(payload),
            "with_vectors": RestToGrpc.convert_with_vectors(vectors),
            "shard_key_selector": _wire_key(shard_key),
        }

    def scroll(
        self, part: Slice, limit: int, vectors: Names, payload: Names, where: models.Filter | None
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

    def get(
        self, ids: Sequence[PointId], shard_key: ShardKey, vectors: Names, payload: bool
    ) -> list[Point]:
        def by_grpc(stub: Any) -> list[Point]:
            selection = self._selection(shard_key, vectors, payload)
            request = grpc.GetPoints(ids=[wire.wire_id(i) for i in ids], **selection)
            return wire.read_points(stub.Get(request, timeout=TIMEOUT))

        def by_rest() -> list[Point]:
            records = self._client.retrieve(
                self.name, ids, payload, vectors, shard_key_selector=shard_key
            )
            return [from_record(record) for record in records]

        return self._either(by_grpc, by_rest)

    def random(self, n: int, shard_key: ShardKey, vectors: Names, payload: bool) -> list[Point]:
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

    def upsert(self, points: list[Point], shard_key: ShardKey) -> bool:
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

    def add_vector(self, name: str, params: models.VectorParams) -> None:
        shape = params.model_dump(include={"size", "distance", "datatype"})
        config = models.DenseVectorNameConfig(dense=models.DenseVectorConfig(**shape))

        def by_grpc(stub: Any) -> None:
            stored = RestToGrpc.convert_vector_params(params)
            dense = grpc.DenseVectorCreationConfig(**{n: getattr(stored, n) for n in shape})
            request = grpc.CreateVectorNameRequest(
                collection_name=self.name, vector_name=name, dense_config=dense, wait=True
            )
            stub.CreateVectorName(request, timeout=TIMEOUT)

        def by_rest() -> None:
            self._client.create_vector_name(self.name, name, config)

        self._either(by_grpc, by_rest)

    def delete(self, ids: list[PointId], shard_key: ShardKey) -> bool:
        selector = models.PointIdsList(points=list(ids))
        return _completed(self._client.delete(self.name, selector, shard_key_selector=shard_key))


def _completed(result: models.UpdateResult) -> bool:
    return result.status == models.UpdateStatus.COMPLETED


def _wire_key(shard_key: ShardKey) -> Any:
    return None if shard_key is None else RestToGrpc.convert_shard_key_selector(shard_key)
