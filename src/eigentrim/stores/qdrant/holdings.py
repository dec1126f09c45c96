"""What a collection holds beside the vector in question: by the server's report, or by a sample."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import fmean

from pydantic import BaseModel, ValidationError
from qdrant_client import models

from eigentrim.errors import InputError
from eigentrim.ids import PointId
from eigentrim.stores.batch import Slice, payload_json, unpacked
from eigentrim.stores.bills import Usage
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.qdrant import settings
from eigentrim.stores.qdrant.compressed import CompressedSource
from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.failures import Denied, NotFound, Refused
from eigentrim.stores.qdrant.layout import VECTOR_PREFIX, qdrant_id, with_original_id
from eigentrim.stores.qdrant.point import Point, Sparse, vector_bytes
from eigentrim.stores.qdrant.source import QdrantSource
from eigentrim.stores.qdrant.storage import ID_RAM, Storage, graph_size, in_ram, storage_of

PAYLOADS, INDEXES, OTHERS, IDS = "payloads", "payload indexes", "other vectors", "ids"

_SAMPLE = 100
_REPORTS_SINCE = (1, 18)
_FEWEST_SEGMENTS, _MOST_SEGMENTS = 2, 8
"""The server's default for a shard lies between these, by its cores."""
_MEGABYTE = 1 << 20
_PAGE = 33 * _MEGABYTE
"""Each segment sizes this much in advance for its payloads, and again for each sparse vector."""
_INDEX_PAGES = 5 * _MEGABYTE
_BLOCK, _POINTER, _LZ4_SHARE = 128, 16, 0.8
_INDEX_ENTRY, _SPARSE_ENTRY = 32, 8


@dataclass(frozen=True)
class Holdings:
    points: int
    segments: int = _FEWEST_SEGMENTS
    """Of one replica, once its vectors are small and all indexed."""
    replicas: int = 1
    parts: dict[str, Usage] = field(default_factory=dict)
    reserved: Usage = field(default_factory=Usage)
    reported: Reported | None = None
    restored: Usage = field(default_factory=Usage)
    """How much of `parts` is not held now: other compressed vectors, copied at their full size."""

    def dense(self, storage: Storage) -> tuple[dict[str, Usage], Usage]:
        """The parts of one dense vector with every index built, and what is reserved for it."""
        kind, copies = storage.kind, self.points * self.replicas
        graph = graph_size(storage.links, self.points // max(1, self.segments - 1), kind.bits)
        codes = kind.codes.size(storage.size) if kind.codes else 0
        parts = {
            "vectors": Usage.of(copies * kind.stored_size(storage.size), storage.vectors_in_ram),
            "codes": Usage.of(copies * codes, storage.codes_in_ram),
            "graph": Usage.of(copies * graph, storage.graph_in_ram),
        }
        # A segment that takes writes has a file of flags, and with turbo4 every segment has.
        reserved = Usage.of(_MEGABYTE, storage.vectors_in_ram)
        if kind.datatype == "turbo4":
            reserved += Usage(disk=(self.segments - 1) * _MEGABYTE)
        return parts, reserved * self.replicas


class _Bytes(BaseModel):
    disk_bytes: int = 0
    ram_bytes: int = 0
    expected_cache_bytes: int = 0

    @property
    def usage(self) -> Usage:
        return Usage(ram=self.ram_bytes + self.expected_cache_bytes, disk=self.disk_bytes)


class _Vector(BaseModel):
    name: str
    storage: _Bytes
    index: _Bytes
    quantized: _Bytes = _Bytes()


class _Index(BaseModel):
    usage: _Bytes


class Reported(BaseModel):
    """The reply to GET /collections/NAME/memory."""

    total: _Bytes
    vectors: list[_Vector]
    sparse_vectors: list[_Vector]
    payload: _Bytes
    payload_index: list[_Index]
    other: dict[str, _Bytes]

    def vector(self, name: str) -> _Vector:
        none = _Vector(name=name, storage=_Bytes(), index=_Bytes())
        return next((vector for vector in self.vectors if vector.name == name), none)


def report_of(connection: Connection, name: str) -> Reported | None:
    if (connection.version or ()) >= _REPORTS_SINCE:
        with suppress(Denied, NotFound, Refused, ValidationError):  # a gateway may hide it
            return Reported.model_validate(connection.json("GET", "collections", name, "memory"))
    return None


def holdings_of(source: Source) -> Holdings:
    if isinstance(source, QdrantSource):
        return _of_collection(source)
    first = next(iter(source.scan(source.slices()[0], full=True)))[0]
    points = []
    for row, point_id in enumerate(first.ids[:_SAMPLE]):
        payload, stored = unpacked(first.payload(row)), qdrant_id(point_id)
        kept = payload if stored == point_id else with_original_id(payload, point_id)
        points.append(Point(stored, {}, kept))
    parts = {
        IDS: _ids(point.id for point in points) * source.count,
        PAYLOADS: Usage(disk=round(_payload_size(points) * source.count)),
    }
    reserved = _unfilled(parts[PAYLOADS], _FEWEST_SEGMENTS, False)
    return Holdings(source.count, parts=parts, reserved=reserved)


def _of_collection(source: QdrantSource) -> Holdings:
    info, config = source.info, source.info.config
    shards = sum(n for n, _ in source.shard_keys.values()) or config.params.shard_number or 1
    replicas, asked = config.params.replication_factor or 1, config.optimizer_config
    least, most = (
        shards * (asked.default_segment_number or n) for n in (_FEWEST_SEGMENTS, _MOST_SEGMENTS)
    )
    segments = min(max(info.segments_count, least, _FEWEST_SEGMENTS), max(most, _FEWEST_SEGMENTS))
    report = report_of(source.connection, source.points.name)
    if report and not isinstance(source, CompressedSource):
        hidden = {vector.name for vector in report.vectors} - settings.dense_vectors(info).keys()
        if any(name.startswith(VECTOR_PREFIX) for name in hidden):
            raise InputError(
                f"{source.name!r} is compressed already, which `eigentrim serve` hides; "
                "give Qdrant's own URL"
            )
    shape = Holdings(source.count, segments, replicas, reported=report)
    pages, _ = next(source.points.pages(Slice(), True, True, expected=_SAMPLE))
    sample, copies = pages[:_SAMPLE], source.count * replicas
    files, files_now = segments * replicas, info.segments_count * replicas

    def paged(size: float, cached: bool, seen: _Bytes | None) -> tuple[Usage, Usage]:
        """A sample only says how far the last page of each segment is filled."""
        if seen is None:
            used = Usage.of(size, cached)
            return used, _unfilled(used, files, cached)
        size = min(max(size, seen.disk_bytes - files_now * _PAGE), seen.disk_bytes)
        used = Usage.of(size, seen.expected_cache_bytes > 0)
        return used, (seen.usage - used) * (files / max(files_now, 1))

    cached = in_ram(getattr(config.params, "payload", None), config.params.on_disk_payload is False)
    payloads, reserved = paged(
        _payload_size(sample) * copies, cached, report.payload if report else None
    )
    others = Usage()
    for name, params in (config.params.sparse_vectors or {}).items():
        seen = next((v for v in report.sparse_vectors if v.name == name), None) if report else None
        sizes = [_SPARSE_ENTRY * _entries(point.vectors.get(name)) for point in sample]
        used, empty = paged(_in_blocks(sizes) * copies, False, seen.storage if seen else None)
        index = Usage.of(fmean(sizes or [0]) * copies, in_ram(params.index, True))
        others, reserved = others + used + (seen.index.usage if seen else index), reserved + empty
    for name, dense in settings.other_vectors(info, source.vector).items():
        values = [vector_bytes(point.vectors.get(name, b"")) / 4 for point in sample]
        size = round(fmean(values or [0])) if dense.multivector_config else dense.size
        parts, empty = shape.dense(storage_of(dense, config)._replace(size=size))
        used = sum(parts.values(), Usage())
        if report and dense.multivector_config:  # lengths vary too much to trust a sample
            seen = report.vector(name)
            used = seen.storage.usage + seen.quantized.usage + seen.index.usage - empty
        others, reserved = others + used, reserved + empty
    if report:
        total = sum((index.usage.usage for index in report.payload_index), Usage())
        empty = Usage(disk=min(len(report.payload_index) * files_now * _INDEX_PAGES, total.disk))
        indexes = Usage(
            ram=total.ram, disk=max(total.disk - empty.disk, min(total.ram, total.disk))
        )
        reserved += (total - indexes) * (files / max(files_now, 1))
    else:
        entries = sum(index.points for index in info.payload_schema.values()) * replicas
        indexes = Usage.of(_INDEX_ENTRY * entries, True)
        reserved += Usage(disk=len(info.payload_schema) * files * _INDEX_PAGES)
    ids = _ids(point.id for point in sample) * copies
    parts = {IDS: ids, PAYLOADS: payloads, INDEXES: indexes, OTHERS: others}
    return replace(shape, parts=parts, reserved=reserved, restored=_restored(source, shape))


def _restored(source: QdrantSource, shape: Holdings) -> Usage:
    if not isinstance(source, CompressedSource):
        return Usage()

    def size(vectors: Iterable[models.VectorParams]) -> Usage:
        each = (shape.dense(storage_of(params, source.info.config))[0] for params in vectors)
        return sum((part for parts in each for part in parts.values()), Usage())

    layout, shown = source.index.layout, settings.dense_vectors(source.info)
    others = [one for one in layout.all if one.vector != source.vector]
    held = size(layout.configured[name] for one in others for name in one.names)
    return size(shown[one.vector] for one in others) - held


def _ids(ids: Iterable[PointId]) -> Usage:
    """A point's id and its version."""
    uuids = any(isinstance(point_id, str) for point_id in ids)
    return Usage(ram=ID_RAM + 4, disk=29) if uuids else Usage(ram=ID_RAM, disk=21)


def _payload_size(points: list[Point]) -> float:
    sizes = []
    for point in points:
        with suppress(InputError):  # whether it can be copied is for the migration to say
            text = payload_json(point.payload, point.id)
            sizes.append(_LZ4_SHARE * len(text) if text != b"{}" else 0)
    return _in_blocks(sizes)


def _in_blocks(sizes: Sequence[float]) -> float:
    return fmean([size and math.ceil(size / _BLOCK) * _BLOCK + _POINTER for size in sizes] or [0])


def _entries(vector: object) -> int:
    return len(vector.indices) if isinstance(vector, Sparse) else 0


def _unfilled(used: Usage, files: int, cached: bool) -> Usage:
    return Usage.of(max(files * _PAGE - used.disk, files * _PAGE / 2), cached)
