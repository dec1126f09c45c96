"""A call's arguments: bringing them to one form, and renaming a vector inside their filters."""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message
from pydantic import BaseModel, TypeAdapter
from qdrant_client import grpc, models
from qdrant_client.conversions.conversion import GrpcToRest

Arguments = dict[str, Any]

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
_NO_FILTERS = (models.PointStruct, models.Batch, models.PointVectors, models.FieldCondition)


def as_models(arguments: Arguments) -> Arguments:
    """qdrant-client also takes dicts and gRPC messages in place of its models."""

    def model(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return TypeAdapter(_SHAPES[name]).validate_python(value) if name in _SHAPES else value
        if isinstance(value, Message) and type(value) in _FROM_GRPC:
            return _FROM_GRPC[type(value)](value)
        if isinstance(value, list | tuple) and name != "query" and value:
            return [model(name, item) for item in value]
        return value

    return {name: model(name, value) for name, value in arguments.items()}


def with_vector_renamed(value: Any, rename: Callable[[str], str]) -> Any:
    """`value` with every `has_vector` condition renamed. What does not change is not copied."""
    if isinstance(value, list):
        if not any(issubclass(kind, BaseModel) for kind in set(map(type, value))):
            return value
        items = [with_vector_renamed(item, rename) for item in value]
        return items if any(a is not b for a, b in zip(items, value, strict=True)) else value
    if not isinstance(value, BaseModel) or isinstance(value, _NO_FILTERS):
        return value
    if isinstance(value, models.HasVectorCondition):
        return models.HasVectorCondition(has_vector=rename(value.has_vector))
    changed = {
        name: new
        for name, old in vars(value).items()
        if old is not None and (new := with_vector_renamed(old, rename)) is not old
    }
    return value.model_copy(update=changed) if changed else value


def filters_on_vectors(arguments: Arguments) -> bool:
    """Under a stale name, `must_not has_vector` would match every point, and raise no error."""
    return any(with_vector_renamed(value, str) is not value for value in arguments.values())
