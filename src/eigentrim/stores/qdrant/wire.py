"""Qdrant's gRPC messages, seen through a schema that leaves floats and payloads as bytes.

Packed floats and nested messages are both length-delimited on the wire, so declaring them as
`bytes` lets protobuf hand them over whole, with no Python object per value.
"""

import re
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from qdrant_client import grpc
from qdrant_client.conversions.conversion import grpc_to_payload, payload_to_grpc

from eigentrim.ids import PointId
from eigentrim.stores.batch import Payload
from eigentrim.stores.qdrant.point import Point, Sparse, Vector

# Field numbers are those of Qdrant's points.proto. A star marks a repeated field.
_SCHEMA = {
    "Id": {"num": (1, "uint64"), "uuid": (2, "string")},
    "Dense": {"data": (1, "bytes")},
    "Sparse": {"values": (1, "bytes"), "indices": (2, "*uint32")},
    "Multi": {"rows": (1, "*Dense")},
    "Vector": {"dense": (101, "Dense"), "sparse": (102, "Sparse"), "multi": (103, "Multi")},
    "Entry": {"name": (1, "string"), "vector": (2, "Vector")},
    "Named": {"entries": (1, "*Entry")},
    "Vectors": {"unnamed": (1, "Vector"), "named": (2, "Named")},
    "Retrieved": {"id": (1, "Id"), "payload": (2, "*bytes"), "vectors": (4, "Vectors")},
    "Scored": {"id": (1, "Id"), "payload": (2, "*bytes"), "vectors": (6, "Vectors")},
    "Written": {"id": (1, "Id"), "payload": (3, "*bytes"), "vectors": (4, "Vectors")},
    "ScrollResponse": {"result": (2, "*Retrieved")},
    "GetResponse": {"result": (1, "*Retrieved")},
    "QueryResponse": {"result": (1, "*Scored")},
    "UpsertPoints": {"points": (3, "*Written")},
}

# A Value holding a double from 2^63 to 2^64, which is how gRPC reports integers that large.
_ROUNDED_INTEGER = re.compile(rb"\x09\x11.{6}[\xe0-\xf0]\x43", re.DOTALL)


class NeedsJson(Exception):
    """These points do not survive gRPC exactly, so REST must carry them."""


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="eigentrim.proto", package="eigentrim")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if kind[0] == "*" else field.LABEL_OPTIONAL
            if (kind := kind.lstrip("*")) in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".eigentrim.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"eigentrim.{name}"))
        for name in _SCHEMA
    }


_MESSAGES = _classes()


class WirePayload(NamedTuple):
    entries: list[bytes]

    def unpack(self) -> dict[str, Any]:
        wire = _MESSAGES["Retrieved"](payload=self.entries).SerializeToString()
        return grpc_to_payload(grpc.RetrievedPoint.FromString(wire).payload)


def read_points(response: Any) -> list[Point]:
    """The points of a scroll, get or query response."""
    # Deterministic order sorts the maps, so equal payloads have equal bytes.
    wire = response.SerializeToString(deterministic=True)
    points = []
    for point in _MESSAGES[response.DESCRIPTOR.name].FromString(wire).result:
        entries, vectors, point_id = point.payload[:], point.vectors, point.id
        if _ROUNDED_INTEGER.search(b"".join(entries)):
            raise NeedsJson
        if vectors.HasField("unnamed"):
            named = {"": _read_vector(vectors.unnamed)}
        else:
            named = {entry.name: _read_vector(entry.vector) for entry in vectors.named.entries}
        points.append(Point(point_id.uuid or point_id.num, named, WirePayload(entries)))
    return points


def _read_vector(vector: Any) -> Vector:
    if data := vector.dense.data:
        return data  # type: ignore[no-any-return]
    if vector.HasField("sparse"):
        return Sparse(vector.sparse.indices[:], vector.sparse.values)
    if vector.HasField("multi"):
        return [row.data for row in vector.multi.rows]
    raise NeedsJson  # servers before 1.17 lay vectors out in another way


def upsert_request(points: list[Point]) -> Any:
    request = _MESSAGES["UpsertPoints"]()
    add = request.points.add
    for point_id, vectors, payload in points:
        point = add(payload=_entries(payload))
        if isinstance(point_id, str):
            point.id.uuid = point_id
        else:
            point.id.num = point_id
        named = point.vectors.named
        if not vectors:
            named.SetInParent()
        for name, vector in vectors.items():
            out = named.entries.add(name=name).vector
            if isinstance(vector, bytes):
                out.dense.data = vector
            elif isinstance(vector, Sparse):
                out.sparse.indices.extend(vector.indices)
                out.sparse.values = vector.values
            else:
                for row in vector:
                    out.multi.rows.add(data=row)
    return grpc.UpsertPoints.FromString(request.SerializeToString())


def _entries(payload: Payload) -> list[bytes]:
    if isinstance(payload, WirePayload):
        return payload.entries
    if not payload:
        return []
    try:
        wire = grpc.RetrievedPoint(payload=payload_to_grpc(payload)).SerializeToString()  # type: ignore[arg-type]
    except (ValueError, DecodeError) as error:  # an integer from 2^63, or very deep nesting
        raise NeedsJson from error
    return list(_MESSAGES["Retrieved"].FromString(wire).payload)


def wire_id(point_id: PointId) -> Any:
    return grpc.PointId(uuid=point_id) if isinstance(point_id, str) else grpc.PointId(num=point_id)
