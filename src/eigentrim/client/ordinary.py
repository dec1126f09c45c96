"""The commonest call, one dense vector's nearest points, by a short way to the client's stubs.

Projecting costs about a tenth of a query on loopback. The general rewriter would double that,
while building the request here wins much of it back.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic_core import to_json
from qdrant_client import AsyncQdrantClient, QdrantClient, grpc, models
from qdrant_client.conversions.conversion import GrpcToRest, RestToGrpc, grpc_to_payload
from qdrant_client.http.models import QueryResponse
from qdrant_client.qdrant_remote import QdrantRemote

from eigentrim.client.arguments import Arguments, filters_on_vectors
from eigentrim.client.reads import rescale
from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.layout import Layout

_FIELDS: dict[str, tuple[str, type[Any]]] = {
    "limit": ("limit", int),
    "offset": ("offset", int),
    "with_payload": ("with_payload", bool),
    "score_threshold": ("score_threshold", float),
    "query_filter": ("filter", models.Filter),
    "search_params": ("params", models.SearchParams),
}
"""The arguments that it takes, each with its name in a request and its one accepted type."""
_STOCK = [
    method
    for method in (QdrantClient.query_points, AsyncQdrantClient.query_points)
    if not hasattr(method, "__wrapped__")
]
_POINT = GrpcToRest.convert_scored_point(grpc.ScoredPoint(id=grpc.PointId(num=0)))


class Ordinary:
    def __init__(self, client: Any, finish: Callable[[Any], Any] | None, native: bool) -> None:
        self._client, self._finish, self._native = client, finish, native
        self._embedded = Connection(client).embedded
        self._over_grpc = client.init_options.get("prefer_grpc")
        self._timeout = client.init_options.get("timeout") or QdrantRemote.DEFAULT_GRPC_TIMEOUT

    def query(self, layout: Layout, given: Arguments) -> Any:
        """The reply to `query_points`, or None for a call that needs the general way."""
        # A method that is overridden or traced must be called.
        if self._embedded or getattr(self._client.query_points, "__func__", None) not in _STOCK:
            return None
        if (request := _request(layout, given)) is None:
            return None
        projected, scale = layout.transform.project(given["query"])
        if not self._native and "score_threshold" in request:
            request["score_threshold"] = float(scale.to_native(request["score_threshold"]))
        send = self._by_grpc if self._over_grpc else self._by_rest
        reply = send(given["collection_name"], projected.tolist(), request)
        rescale(reply.points, None if self._native else scale)
        return reply

    def _by_rest(self, name: str, vector: list[float], request: Arguments) -> Any:
        body = to_json({"query": vector, **request}, by_alias=True, exclude_none=True)
        reply = self._client.http.search_api.query_points(name, query_request=body)
        return (self._finish(reply) if self._finish else reply).result

    def _by_grpc(self, name: str, vector: list[float], request: Arguments) -> Any:
        if "filter" in request:
            request["filter"] = RestToGrpc.convert_filter(request["filter"])
        if "params" in request:
            request["params"] = RestToGrpc.convert_search_params(request["params"])
        with_payload = request.pop("with_payload")
        message = grpc.QueryPoints(collection_name=name, **request)
        message.with_payload.enable = with_payload
        message.query.nearest.dense.data.extend(vector)
        reply = self._client.grpc_points.Query(message, timeout=self._timeout)
        hits = (self._finish(reply) if self._finish else reply).result
        return QueryResponse(points=list(map(_point, hits)))


def _request(layout: Layout, given: Arguments) -> Arguments | None:
    """Its fields but for the vector, if nothing else in the call depends on the layout."""
    vector = given.get("query")
    listed = type(vector) is list and vector and type(vector[0]) is float
    dense = listed or (type(vector) is np.ndarray and vector.ndim == 1)
    if not dense or layout.full or (given.get("using") or "") != layout.vector:
        return None
    request = {"using": layout.stored, "limit": 10, "with_payload": True}
    for name, value in given.items():
        if name in _FIELDS and type(value) is _FIELDS[name][1]:
            request[_FIELDS[name][0]] = value
        elif name not in ("collection_name", "query", "using") and not _is_default(name, value):
            return None
    if "filter" in request and filters_on_vectors(request):
        return None
    request["params"] = layout.search_params(given.get("search_params"), given.get("limit", 10))
    return request


def _is_default(name: str, value: Any) -> bool:
    if name == "with_vectors":
        return value is False
    return value is None and name not in ("limit", "with_payload")


def _point(hit: Any) -> Any:
    """What `convert_scored_point` gives, without the cost of constructing a model."""
    if hit.HasField("shard_key"):
        return GrpcToRest.convert_scored_point(hit)
    point, point_id = _POINT.__copy__(), hit.id
    point.__dict__.update(
        id=point_id.uuid or point_id.num,
        payload=grpc_to_payload(hit.payload) or None,
        score=hit.score,
        version=hit.version,
    )
    return point
