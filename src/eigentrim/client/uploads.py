"""Bulk uploads as a series of upserts, each of which can be retried and mirrored."""

import uuid
from collections.abc import Callable, Iterator, Sized
from itertools import count, islice, repeat
from typing import Any

import tenacity
from qdrant_client import models

from eigentrim.client.arguments import Arguments
from eigentrim.errors import InputError

_PASSED_ON = ("collection_name", "shard_key_selector", "update_filter", "update_mode")


def upload(method: str, arguments: Arguments, upsert: Callable[[Arguments], Any]) -> None:
    size = arguments.get("batch_size", 64)
    if size < 1:
        raise InputError(f"batch_size must be at least 1, not {size}")
    points = iter(arguments["points"]) if method == "upload_points" else _points(arguments)
    shared = {name: arguments[name] for name in _PASSED_ON if name in arguments}
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_worth_retrying),
        stop=tenacity.stop_after_attempt(arguments.get("max_retries", 3)),
        wait=tenacity.wait_exponential(0.1, 5),
        reraise=True,
    )
    while batch := list(islice(points, size)):
        retrying(upsert, {**shared, "points": batch})


def _worth_retrying(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(error, ValueError)


def _points(arguments: Arguments) -> Iterator[models.PointStruct]:
    given, ids, payloads = (arguments.get(name) for name in ("vectors", "ids", "payload"))
    columns = list(given.values()) if isinstance(given, dict) else [given]
    if len({len(part) for part in (*columns, ids, payloads) if isinstance(part, Sized)}) > 1:
        raise InputError("vectors, ids and payload must have the same length")
    rows: Any = given
    if isinstance(given, dict):
        rows = (dict(zip(given, row, strict=True)) for row in zip(*columns, strict=True))
    names = (str(uuid.uuid4()) for _ in count()) if ids is None else iter(ids)
    extras = repeat(None) if payloads is None else iter(payloads)
    for row in rows:
        point_id, payload = next(names, None), next(extras, ...)
        if point_id is None or payload is ...:
            raise InputError("there are fewer ids or payloads than vectors")
        vector = {k: _plain(v) for k, v in row.items()} if isinstance(row, dict) else _plain(row)
        yield models.PointStruct.model_construct(
            id=_plain(point_id), vector=vector, payload=payload
        )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
