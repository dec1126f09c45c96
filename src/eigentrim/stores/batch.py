"""Points in transit between stores."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict
from pydantic_core import PydanticSerializationError, from_json, to_json

from eigentrim.arrays import Floats, Mask
from eigentrim.errors import InputError
from eigentrim.ids import PointId

ShardKey = int | str | None

_SURELY_READABLE = 400
"""Shorter JSON cannot be nested too deep."""


class PackedPayload(Protocol):
    """A payload still in its store's wire form, so that copying it costs no decoding."""

    def unpack(self) -> dict[str, Any]: ...


Payload = dict[str, Any] | PackedPayload


class Slice(BaseModel):
    """A range of a source: from `start` (the cursor) up to, but not including, `end`."""

    model_config = ConfigDict(frozen=True)

    shard_key: ShardKey = None
    start: PointId | None = None
    end: PointId | None = None
    done: bool = False
    draws: int | None = None
    """For a sample: how many points to draw at random. None means all."""


class Difference(NamedTuple):
    kind: Literal["missing", "extra", "payload", "vector", "original"]
    id: PointId
    shard_key: ShardKey = None


@dataclass(frozen=True)
class Batch:
    ids: list[PointId]
    vectors: Floats
    """(n, d). A point that has no vector has zeros here, and False in `present`."""
    payloads: Sequence[Payload] | None = None
    others: Sequence[dict[str, Any]] | None = None
    """Each point's other named vectors, which are carried as they are."""
    present: Mask | None = None
    shard_key: ShardKey = None
    span: Slice | None = None
    """Set when these are all the points in a range of ids, in Qdrant's order."""
    rounded: bool = False
    """The vectors were kept as float16, while a mirror's writers have them in full."""
    lost: frozenset[PointId] = frozenset()
    """Points of a compressed source whose originals are nowhere, so they cannot be copied."""

    def __len__(self) -> int:
        return len(self.ids)

    def payload(self, row: int) -> Payload:
        return {} if self.payloads is None else self.payloads[row]

    def has_vector(self, row: int) -> bool:
        return self.present is None or bool(self.present[row])

    def take(self, rows: Sequence[int]) -> Batch:
        return Batch(
            [self.ids[row] for row in rows],
            self.vectors[list(rows)],
            None if self.payloads is None else [self.payloads[row] for row in rows],
            None if self.others is None else [self.others[row] for row in rows],
            None if self.present is None else self.present[list(rows)],
            self.shard_key,
            rounded=self.rounded,
            lost=self.lost,
        )

    def copyable(self) -> Batch:
        rows = (row for row, point_id in enumerate(self.ids) if point_id not in self.lost)
        return self.take(list(rows)) if self.lost else self

    def with_vectors(self) -> Batch:
        """Only the points that have a vector."""
        return self if self.present is None else self.take(np.flatnonzero(self.present).tolist())


def mark_of(payload: Payload, vectors: dict[str, Any], vector: Any = b"") -> int:
    """A point's checksum, never 0. It is equal for two reads of it that came the same way."""
    mark = zlib.crc32(vector)
    for name, other in sorted(vectors.items()):
        mark = zlib.crc32(other if type(other) is bytes else repr(other).encode(), mark + len(name))
    return zlib.crc32(repr(payload).encode(), mark) or 1


def marks_of(batch: Batch) -> dict[PointId, int]:
    return {
        point_id: mark_of(
            batch.payload(row), batch.others[row] if batch.others else {}, vector.tobytes()
        )
        for row, (point_id, vector) in enumerate(zip(batch.ids, batch.vectors, strict=True))
    }


def unpacked(payload: Payload) -> dict[str, Any]:
    return payload if isinstance(payload, dict) else payload.unpack()


def payload_json(payload: Payload, point_id: PointId) -> bytes:
    """Dates become ISO text, and bytes base64. What could not be read back is refused."""
    try:
        text = to_json(unpacked(payload), bytes_mode="base64", fallback=_from_numpy)
        if len(text) > _SURELY_READABLE:
            from_json(text)
    except (PydanticSerializationError, TypeError, ValueError) as error:
        raise InputError(
            f"the payload of id {point_id!r} is not JSON that can be stored (nested at most 200 "
            f"deep, with integers of at most 4,300 digits): {error}"
        ) from error
    return text


def _from_numpy(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def as_json_values(payload: Payload, point_id: PointId) -> dict[str, Any]:
    return dict(from_json(payload_json(payload, point_id)))


def same_payload(a: Payload, b: Payload) -> bool:
    if not isinstance(a, dict) and a == b:
        return True
    return same_value(unpacked(a), unpacked(b))


def same_value(a: Any, b: Any) -> bool:
    """Equality in which 1, 1.0 and True differ, but Qdrant's last-digit float drift does not."""
    if type(a) is not type(b):  # Qdrant's JSON has no NaN or infinity, and holds null for them
        return b is None and isinstance(a, float) and not math.isfinite(a)
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same_value(value, b[key]) for key, value in a.items())
    if isinstance(a, list):
        return len(a) == len(b) and all(map(same_value, a, b, strict=True))
    if isinstance(a, float):
        return math.isclose(a, b, rel_tol=1e-15) or (math.isnan(a) and math.isnan(b))
    return bool(a == b)
