"""A call to qdrant-client, as a request that the translator can edit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message
from pydantic import TypeAdapter
from qdrant_client import grpc, models
from qdrant_client.conversions.conversion import GrpcToRest

from eigentrim.translation.dialect import Dialect

Arguments = dict[str, Any]

_REST_NAMES = {
    "query_filter": "filter",
    "search_params": "params",
    "requests": "searches",
    "update_operations": "operations",
    "vectors_config": "vectors",
    "sparse_vectors_config": "sparse_vectors",
}
_ARGUMENT_NAMES = {rest: argument for argument, rest in _REST_NAMES.items()}
_FILTERS = ("query_filter", "scroll_filter", "count_filter", "facet_filter", "update_filter")
_SHAPES: dict[str, Any] = {
    **dict.fromkeys(_FILTERS, models.Filter),
    "query": models.Query,
    "prefetch": models.Prefetch,
    "requests": models.QueryRequest,
    "update_operations": models.UpdateOperation,
    "lookup_from": models.LookupLocation,
    "with_lookup": models.WithLookup,
    "search_params": models.SearchParams,
}
_FROM_GRPC: dict[type[Any], Callable[[Any], Any]] = {
    grpc.Filter: GrpcToRest.convert_filter,
    grpc.LookupLocation: GrpcToRest.convert_lookup_location,
    grpc.PointId: GrpcToRest.convert_point_id,
    grpc.PointStruct: GrpcToRest.convert_point_struct,
    grpc.PointsSelector: GrpcToRest.convert_points_selector,
    grpc.SearchParams: GrpcToRest.convert_search_params,
}
_POINTS = {"upsert": models.PointStruct, "update_vectors": models.PointVectors}
_SCALARS = {type(None), bool, int, float, str}


@dataclass(slots=True)
class Result:
    result: Any
    edited: bool = False


class Call:
    def __init__(
        self,
        operation: str,
        arguments: Arguments,
        dialect: Dialect,
        invoke: Callable[[str, Arguments], Any],
    ) -> None:
        self.operation, self.dialect, self._invoke = operation, dialect, invoke
        self.awaited = bool(arguments.get("wait", True))
        self.body = {
            _REST_NAMES.get(name, name): value
            if type(value) in _SCALARS
            else self._model(name, value)
            for name, value in arguments.items()
        }
        if "collection_name" not in arguments:
            raise TypeError(f"{operation}() is missing its collection_name")
        self.collection: str = self.body.pop("collection_name")
        if isinstance(self.body.get("points"), models.Batch):
            self.body["batch"] = self.body.pop("points")

    def _model(self, name: str, value: Any) -> Any:
        """qdrant-client also takes dicts and gRPC messages in place of its models."""
        if isinstance(value, list | tuple) and name != "query":
            return [self._model(name, item) for item in value]
        if isinstance(value, dict) and name == "points" and self.operation in _POINTS:
            return _POINTS[self.operation](**value)
        if isinstance(value, dict) and name in _SHAPES:
            return TypeAdapter(_SHAPES[name]).validate_python(value)
        if isinstance(value, Message) and type(value) in _FROM_GRPC:
            return _FROM_GRPC[type(value)](value)
        return value

    def send(self, collection: str, body: Arguments, awaited: bool) -> Result:
        kept = "vectors" if self.operation == "delete_vectors" else ""
        arguments = {
            name if name == kept else _ARGUMENT_NAMES.get(name, name): value
            for name, value in body.items()
        }
        if "batch" in arguments:
            arguments["points"] = arguments.pop("batch")
        if awaited and not self.awaited:
            arguments["wait"] = True
        arguments["collection_name"] = collection
        return Result(self._invoke(self.operation, arguments))

    def success(self) -> Result:
        return Result(True)
