"""Bulk uploads as a series of upserts, each of which can be retried and mirrored."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import count, islice, repeat
from typing import Any

from pydantic import BaseModel
from qdrant_client import models
from qdrant_client.common.client_exceptions import ResourceExhaustedResponse

from eigentrim.client.calls import Arguments
from eigentrim.errors import InputError

_PASSED_ON = ("collection_name", "shard_key_selector", "update_filter", "update_mode")


def upload(method: str, arguments: Arguments, upsert: Callable[[Arguments], Any]) -> None:
    size = arguments.get("batch_size", 64)
    if size < 1:
        raise InputError(f"batch_size must be at least 1, not {size}")
    points = _records(arguments["points"]) if method == "upload_points" else _points(arguments)
    shared = {name: arguments[name] for name in _PASSED_ON if name in arguments}
    shared["wait"] = arguments.get("wait", False)
    while batch := list(islice(points, size)):
        _retried(upsert, {**shared, "points": batch}, arguments.get("max_retries", 3))


def _retried(upsert: Callable[[Arguments], Any], call: Arguments, attempts: int) -> None:
    """As the client's own uploads do, it waits out a rate limit without counting an attempt."""
    while True:
        try:
            upsert(call)
            return
        except ResourceExhaustedResponse as limited:
            time.sleep(limited.retry_after_s)
        except Exception as error:
            if (attempts := attempts - 1) < 1 or isinstance(error, ValueError):
                raise


def _struct(point_id: Any, vector: Any, payload: Any) -> models.PointStruct:
    named = isinstance(vector, dict)
    vector = {name: _plain(row) for name, row in vector.items()} if named else _plain(vector)
    return models.PointStruct.model_construct(id=_plain(point_id), vector=vector, payload=payload)


def _records(given: Iterable[Any]) -> Iterator[Any]:
    """The client takes anything with a point's fields, such as what `scroll` gave."""
    for point in given:
        is_model = isinstance(point, BaseModel)
        yield _struct(point.id, point.vector or {}, point.payload) if is_model else point


def _points(arguments: Arguments) -> Iterator[models.PointStruct]:
    given, ids, payloads = (arguments.get(name) for name in ("vectors", "ids", "payload"))
    columns = list(given.values()) if isinstance(given, dict) else [given]
    sizes = [[len(p) for p in side if isinstance(p, Sized)] for side in (columns, (ids, payloads))]
    if len(set(sizes[0])) > 1 or any(size < max(sizes[0], default=0) for size in sizes[1]):
        raise InputError("every vector needs an id and a payload, and named vectors one length")
    rows: Any = given
    if isinstance(given, dict):
        rows = (dict(zip(given, row, strict=True)) for row in zip(*columns, strict=True))
    names = (str(uuid.uuid4()) for _ in count()) if ids is None else iter(ids)
    extras = repeat(None) if payloads is None else iter(payloads)
    for row in rows:
        point_id, payload = next(names, None), next(extras, ...)
        if point_id is None or payload is ...:
            raise InputError("there are fewer ids or payloads than vectors")
        yield _struct(point_id, row, payload)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
