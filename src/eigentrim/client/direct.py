"""Queries sent by the wrapped client's own stubs, past its checks and conversions.

Projecting costs about a tenth of a query on loopback, and this wins much of it back. It only
encodes: the request has been translated already, as any other is.
"""

from collections.abc import Callable
from typing import Any

from pydantic_core import to_json
from qdrant_client import AsyncQdrantClient, QdrantClient, grpc, models
from qdrant_client.conversions.conversion import GrpcToRest, RestToGrpc, value_to_json
from qdrant_client.http.models import QueryResponse
from qdrant_client.qdrant_remote import QdrantRemote

from eigentrim.client.calls import Arguments
from eigentrim.stores.qdrant.connection import is_embedded
from eigentrim.stores.qdrant.layout import VECTOR_PREFIX
from eigentrim.translation.dialect import listed
from eigentrim.translation.rest import copied

_METHODS = ("query_points", "query_batch_points", "query_points_groups")
_STOCK = {
    method
    for client in (QdrantClient, AsyncQdrantClient)
    for name in _METHODS
    if not hasattr(method := getattr(client, name), "__wrapped__")
}
_POINT = GrpcToRest.convert_scored_point(grpc.ScoredPoint(id=grpc.PointId(num=0)))


def _as_it_is(value: Any) -> Any:
    return value


def _prefetches(given: Any) -> list[Any]:
    return list(map(RestToGrpc.convert_prefetch_query, listed(given)))


_MEMBERS: dict[str, tuple[str, str, Any, Callable[[Any], Any]]] = {
    "query": ("query", "query", models.Query, RestToGrpc.convert_query),
    "using": ("using", "using", str, _as_it_is),
    "prefetch": ("prefetch", "prefetch", list | models.Prefetch, _prefetches),
    "query_filter": ("filter", "filter", models.Filter, RestToGrpc.convert_filter),
    "search_params": ("params", "params", models.SearchParams, RestToGrpc.convert_search_params),
    "limit": ("limit", "limit", int, _as_it_is),
    "offset": ("offset", "offset", int, _as_it_is),
    "score_threshold": ("score_threshold", "score_threshold", float, _as_it_is),
    "group_by": ("group_by", "group_by", str, _as_it_is),
    "group_size": ("group_size", "group_size", int, _as_it_is),
    "with_vectors": ("with_vector", "with_vectors", bool | list, RestToGrpc.convert_with_vectors),
    "with_payload": (
        "with_payload",
        "with_payload",
        bool | list,
        RestToGrpc.convert_with_payload_interface,
    ),
    "shard_key_selector": (
        "shard_key",
        "shard_key_selector",
        int | str | list,
        RestToGrpc.convert_shard_key_selector,
    ),
}
"""The arguments that it takes: each with its names in REST and gRPC, its types, and its encoder."""
_FINISHED = (
    *(type(None), list, int, str, models.SparseVector),
    *(models.FusionQuery, models.RrfQuery, models.FormulaQuery, models.OrderByQuery),
)
_DEFAULTS = {"limit": 10, "with_payload": True}


class Direct:
    def __init__(self, client: Any, finish: Callable[[Any], Any] = _as_it_is) -> None:
        options, self._client, self._finish = client.init_options, client, finish
        self._usable = not is_embedded(options)
        self._over_grpc = options.get("prefer_grpc")
        self._timeout = options.get("timeout") or getattr(QdrantRemote, "DEFAULT_GRPC_TIMEOUT", 5)

    def query(self, method: str, arguments: Arguments) -> Any:
        """The reply, or None for a call that the client must make itself."""
        # A method that is overridden or traced must be called.
        if not self._usable or getattr(getattr(self._client, method), "__func__", 0) not in _STOCK:
            return None
        given = {name: value for name, value in arguments.items() if value is not None}
        name = given.pop("collection_name")
        if method == "query_batch_points":
            searches = given.pop("requests", None)
            if given or not (searches and all(_is_projected(vars(one)) for one in searches)):
                return None
            return self._batch(name, searches)
        if not _is_projected(given) or not all(
            member in _MEMBERS and isinstance(value, _MEMBERS[member][2])
            for member, value in given.items()
        ):
            return None
        given = _DEFAULTS | given
        if method == "query_points_groups":
            return self._groups(name, {"group_size": 3, **given})
        if not self._over_grpc:
            return self._by_rest("query_points", name, "query_request", _json(given))
        return QueryResponse(
            points=_points(
                self._by_grpc("Query", grpc.QueryPoints(collection_name=name, **_fields(given)))
            )
        )

    def _batch(self, name: str, searches: list[Any]) -> Any:
        if not self._over_grpc:
            body = _encoded({"searches": searches})
            return self._by_rest("query_batch_points", name, "query_request_batch", body)
        messages = [RestToGrpc.convert_query_request(search, name) for search in searches]
        results = self._by_grpc(
            "QueryBatch", grpc.QueryBatchPoints(collection_name=name, query_points=messages)
        )
        return [QueryResponse(points=_points(one.result)) for one in results]

    def _groups(self, name: str, given: Arguments) -> Any:
        if not self._over_grpc:
            return self._by_rest("query_points_groups", name, "query_groups_request", _json(given))
        result = self._by_grpc(
            "QueryGroups", grpc.QueryPointGroups(collection_name=name, **_fields(given))
        )
        groups = [
            models.PointGroup(id=GrpcToRest.convert_group_id(group.id), hits=_points(group.hits))
            for group in result.groups
        ]
        return models.GroupsResult(groups=groups)

    def _by_rest(self, method: str, name: str, argument: str, body: bytes) -> Any:
        send = getattr(self._client.http.search_api, method)
        return self._finish(send(name, **{argument: body})).result

    def _by_grpc(self, method: str, message: Any) -> Any:
        send = getattr(self._client.grpc_points, method)
        return self._finish(send(message, timeout=self._timeout)).result


def _is_projected(request: Arguments) -> bool:
    """Whether a stage searches the compressed vector, and none leaves a text to embed."""
    stages, projected = [request], False
    for stage in stages:
        stages += [vars(prefetch) for prefetch in listed(stage.get("prefetch"))]
        query, using = stage.get("query"), stage.get("using") or ""
        if using.startswith(VECTOR_PREFIX) and not using.endswith("-full"):
            projected = True
        elif not isinstance(getattr(query, "nearest", query), _FINISHED):
            return False
    return projected


def _encoded(body: Arguments) -> bytes:
    return to_json(body, by_alias=True, exclude_none=True)


def _json(given: Arguments) -> bytes:
    return _encoded({_MEMBERS[name][0]: value for name, value in given.items()})


def _fields(given: Arguments) -> Arguments:
    return {_MEMBERS[name][1]: _MEMBERS[name][3](value) for name, value in given.items()}


def _points(hits: Any) -> list[Any]:
    return list(map(_point, hits))


def _point(hit: Any) -> Any:
    """What `convert_scored_point` gives, without the cost of constructing a model."""
    if hit.HasField("shard_key") or hit.HasField("order_value"):
        return GrpcToRest.convert_scored_point(hit)
    point, point_id = copied(_POINT), hit.id
    point.__dict__.update(
        id=point_id.uuid or point_id.num,
        payload=_members(hit.payload) or None,
        score=hit.score,
        version=hit.version,
        vector=GrpcToRest.convert_vectors_output(hit.vectors) if hit.HasField("vectors") else None,
    )
    return point


def _members(values: Any) -> dict[str, Any]:
    """Most values are texts or whole numbers, which need no look at their kind."""
    return {
        key: (value := values[key]).string_value or value.integer_value or value_to_json(value)
        for key in values
    }
