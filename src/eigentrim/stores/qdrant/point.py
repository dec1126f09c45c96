"""One stored point, in a form that REST and gRPC can both be turned into cheaply."""

from typing import Any, NamedTuple

import numpy as np
from qdrant_client import models

from eigentrim.ids import PointId
from eigentrim.stores.batch import Batch, Payload, ShardKey, Slice, unpacked


class Sparse(NamedTuple):
    indices: list[int]
    values: bytes


Vector = bytes | list[bytes] | Sparse
"""Dense, multi-vector or sparse. Floats are little-endian float32, as on the wire."""


class Point(NamedTuple):
    id: PointId
    vectors: dict[str, Vector]
    payload: Payload


def order(point_id: PointId) -> tuple[bool, PointId]:
    """Qdrant's order of ids: integers, then UUIDs."""
    return isinstance(point_id, str), point_id


def vector_bytes(vector: Vector) -> int:
    if isinstance(vector, bytes):
        return len(vector)
    return 2 * len(vector.values) if isinstance(vector, Sparse) else sum(map(len, vector))


def same_vector(a: Vector, b: Vector, tolerance: float) -> bool:
    """Equal to within `tolerance` of the largest value: stores round and renormalise."""
    if a == b:
        return True
    if type(a) is not type(b) or (isinstance(a, Sparse) and a[0] != b[0]):
        return False
    x, y = (np.frombuffer(_joined(v), "<f4") for v in (a, b))
    return x.shape == y.shape and bool(np.abs(x - y).max() <= tolerance * np.abs(x).max())


def _joined(vector: Vector) -> bytes:
    if isinstance(vector, bytes):
        return vector
    return vector.values if isinstance(vector, Sparse) else b"".join(vector)


def from_record(record: models.Record | models.ScoredPoint) -> Point:
    return point_of(record.id, record.vector, record.payload)


def point_of(point_id: Any, vector: Any, payload: dict[str, Any] | None) -> Point:
    """From a record's members, as models or as JSON."""
    named = vector if isinstance(vector, dict) else {"": vector}
    vectors = {name: _packed(one) for name, one in named.items() if one not in (None, [])}
    return Point(point_id if isinstance(point_id, int) else str(point_id), vectors, payload or {})


def _packed(vector: Any) -> Vector:
    if isinstance(vector, models.SparseVector | dict):
        sparse = dict(vector)
        return Sparse(sparse["indices"], np.array(sparse["values"], "<f4").tobytes())
    values = np.array(vector, "<f4")
    return values.tobytes() if values.ndim == 1 else [row.tobytes() for row in values]


def to_struct(point: Point) -> models.PointStruct:
    vectors = {name: _listed(vector) for name, vector in point.vectors.items()}
    return models.PointStruct.model_construct(
        id=point.id, vector=vectors, payload=unpacked(point.payload)
    )


def _listed(vector: Vector) -> Any:
    if isinstance(vector, bytes):
        return np.frombuffer(vector, "<f4").tolist()
    if isinstance(vector, Sparse):
        return models.SparseVector(indices=vector.indices, values=_listed(vector.values))
    return [_listed(row) for row in vector]


def as_batch(
    points: list[Point], name: str, dim: int, shard_key: ShardKey, span: Slice | None = None
) -> Batch:
    """Lift the vector called `name` out of the points, into a matrix."""
    found: list[Any] = [point.vectors.pop(name, None) for point in points]
    present = None
    if None in found:
        present = np.array([vector is not None for vector in found])
        found = [vector or bytes(4 * dim) for vector in found]
    return Batch(
        [point.id for point in points],
        np.frombuffer(b"".join(found), "<f4").reshape(-1, dim),
        [point.payload for point in points],
        [point.vectors for point in points],
        present,
        shard_key,
        span,
    )
