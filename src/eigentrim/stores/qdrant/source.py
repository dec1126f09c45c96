"""A Qdrant collection as a source."""

import heapq
import random
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from qdrant_client import models

from eigentrim.arrays import Floats, require_dim
from eigentrim.errors import CheckFailed, InputError, some, warn
from eigentrim.ids import PointId
from eigentrim.recording import Asked
from eigentrim.scores import Metric
from eigentrim.stores.batch import Batch, ShardKey, Slice
from eigentrim.stores.codecs import Footprint
from eigentrim.stores.protocols.searching import Hit
from eigentrim.stores.qdrant import filters as rules
from eigentrim.stores.qdrant import settings
from eigentrim.stores.qdrant.codecs import footprint_of
from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.failures import NotFound
from eigentrim.stores.qdrant.layout import qdrant_id
from eigentrim.stores.qdrant.point import Point, as_batch, order
from eigentrim.stores.qdrant.points import Points
from eigentrim.stores.qdrant.transport import Names

_CUTS_PER_SLICE = 8
_FETCH_VALUES = 1 << 21
_SETTLE_SECONDS = 600


class Missing(InputError):
    """There is no such collection."""


class QdrantSource:
    store = filters = "qdrant"
    changes = True
    id_order: str | None = "qdrant"

    def __init__(
        self, connection: Connection, name: str, vector: str | None, info: models.CollectionInfo
    ) -> None:
        self.connection = connection
        self.address: str | None = connection.address
        self.threads = connection.threads
        self.name: str | None = name
        self.points = Points(connection, name)
        self.info = self._shown(info)
        self.vector, self.params = _choose(settings.dense_vectors(self.info), vector, name)
        self.other_vectors: Sequence[str] = [
            *settings.other_vectors(self.info, self.vector),
            *(self.info.config.params.sparse_vectors or ()),
        ]
        self.dim = self.params.size
        require_dim(self.dim, repr(name))
        self.metric: Metric = settings.METRICS[self.params.distance]
        self.count = self.info.points_count or 0
        if str(getattr(self.params.datatype, "value", "")).startswith("turbo"):
            warn(f"{name!r} stores lossy Turbo codes, not the original vectors")

    def _shown(self, info: models.CollectionInfo) -> models.CollectionInfo:
        return info

    def _wanted(self, full: bool, payload: bool) -> tuple[Names, bool]:
        """The vectors to ask for, and whether to ask for payloads."""
        return full or [self.vector], payload

    def _batch(self, points: list[Point], key: ShardKey, span: Slice | None = None) -> Batch:
        return as_batch(points, self.vector, self.dim, key, span)

    @cached_property
    def shard_keys(self) -> dict[ShardKey, tuple[int, int]]:
        return settings.shard_keys(self.connection, self.points.name, self.info)

    @cached_property
    def _counts(self) -> dict[ShardKey, int]:
        if None in self.shard_keys:
            return {None: self.count}
        return {key: self.points.count(key) for key in self.shard_keys}

    def slices(self, pieces: int = 1) -> list[Slice]:
        found = []
        for key, count in self._counts.items():
            share = pieces * count // max(self.count, 1)
            cuts: list[PointId | None] = []
            if share > 1:
                drawn = self._random(share * _CUTS_PER_SLICE, key, vectors=False)
                ids = sorted((point.id for page in drawn for point in page), key=order)
                cuts += ids[_CUTS_PER_SLICE::_CUTS_PER_SLICE]
            bounds = zip([None, *cuts], [*cuts, None], strict=True)
            found += [Slice(shard_key=key, start=start, end=end) for start, end in bounds]
        return found

    def scan(self, part: Slice, full: bool = False) -> Iterator[tuple[Batch, Slice]]:
        for points, rest in self.points.pages(part, *self._wanted(full, full)):
            span = part if rest.done else part.model_copy(update={"end": rest.start})
            yield self._batch(points, part.shard_key, span), rest
            part = rest

    def sample_slices(self, size: int, pieces: int = 1) -> list[Slice]:
        if size >= self.count:
            return self.slices(pieces)
        # The server mixes shards by coin flips, so uneven shard keys are sampled one by one.
        return [
            Slice(shard_key=key, draws=-(-size * count // (self.count * pieces)))
            for key, count in self._counts.items()
            for _ in range(pieces)
        ]

    def sample(self, part: Slice, seed: int) -> Iterator[Batch]:
        return self._drawn(part, payload=False)

    def _drawn(self, part: Slice, payload: bool) -> Iterator[Batch]:
        pages: Iterator[list[Point]]
        if part.draws is None:
            pages = (page for page, _ in self.points.pages(part, *self._wanted(False, payload)))
        else:
            pages = self._random(part.draws, part.shard_key, *self._wanted(False, payload))
        for page in pages:
            yield self._batch(page, part.shard_key).with_vectors()

    def _random(
        self, size: int, key: ShardKey, vectors: Names, payload: bool = False
    ) -> Iterator[list[Point]]:
        """`size` draws. Requests are independent, so repeats between them are left out."""
        if self.info.config.optimizer_config.prevent_unoptimized:
            ids = self._reservoir(size, key)
            for at in range(0, len(ids), step := _FETCH_VALUES // self.dim):
                yield self.points.retrieve(ids[at : at + step], key, vectors, payload)
            return
        seen: set[PointId] = set()
        while size > 0 and (page := self.points.random(size, key, vectors, payload)):
            size -= len(page)
            yield [point for point in page if point.id not in seen]
            seen.update(point.id for point in page)

    def _reservoir(self, size: int, key: ShardKey) -> list[PointId]:
        """Random ids from a pass over all: Qdrant 1.19 cannot sample where it defers points."""
        pages = self.points.pages(Slice(shard_key=key), False, False)
        ids, rng = (point.id for page, _ in pages for point in page), random.Random()
        return heapq.nsmallest(size, ids, key=lambda _: rng.random())

    def fetch(
        self, ids: Sequence[PointId], shard_key: ShardKey = None, full: bool = False
    ) -> Iterator[Batch]:
        ids = [i for i in ids if qdrant_id(i, self.connection.embedded) == i]
        step = _FETCH_VALUES // self.dim
        for at in range(0, len(ids), step):
            found = self.points.retrieve(ids[at : at + step], shard_key, *self._wanted(full, full))
            yield self._batch(found, shard_key)

    @property
    def most_hits(self) -> int | None:
        return getattr(settings.strict_mode(self.info), "max_query_limit", None)

    @property
    def needs_filter(self) -> bool:
        return rules.needs_filter(self.info, self.params)

    @property
    def tenant_fields(self) -> Sequence[str]:
        return rules.tenant_fields(self.info)

    def tenants(self, field: str, most: int) -> dict[str | int, int]:
        facet, limit = self.connection.client.facet, min(most, self.most_hits or most)
        try:
            found = self.connection.call(facet, self.points.name, field, limit=limit)
        except NotFound:  # Qdrant 1.11 has tenants, but cannot list them
            return {}
        return {hit.value: hit.count for hit in found.hits}

    def can_filter(self, field: str, value: str | int) -> bool:
        return rules.can_filter(self.info, self.params, field, value)

    def nearest(self, queries: Floats, asked: Asked) -> list[list[Hit]]:
        shared = {
            "using": self.vector,
            "limit": asked.limit,
            "filter": asked.filter,
            "params": None if self.connection.embedded else asked.params,
        }
        requests = [
            models.QueryRequest.model_validate({"query": query, **shared})
            for query in np.asarray(queries).tolist()
        ]
        return [
            [Hit(p.id if isinstance(p.id, int) else str(p.id), p.score, {}) for p in points]
            for points in self.points.search(requests)
        ]

    def sample_payloads(self, size: int) -> Iterator[Batch]:
        for part in self.sample_slices(size):
            yield from self._drawn(part, payload=True)

    def members(self, where: Any, most: int) -> Floats:
        found: list[Point] = []
        where = models.Filter.model_validate(where)
        for page, _ in self.points.pages(
            Slice(), *self._wanted(False, False), where, expected=most
        ):
            if len(found := found + page) >= most:
                break
        return self._batch(found, None).with_vectors().vectors

    def settle(self) -> None:
        deadline = time.monotonic() + _SETTLE_SECONDS
        while True:
            info = self.connection.call(self.connection.client.get_collection, self.points.name)
            self.info = self._shown(info)
            queue = self.info.update_queue
            if queue is None or not (queue.length or queue.deferred_points):
                break
            if time.monotonic() > deadline:
                raise CheckFailed(f"{self.name!r} still has writes that cannot be read yet")
            time.sleep(0.1)
        self.count = self.info.points_count or 0
        for cached in ("shard_keys", "_counts"):
            self.__dict__.pop(cached, None)

    def footprint(self) -> Footprint:
        return footprint_of(self.params, self.info.config, self.count)

    def close(self) -> None:
        self.connection.close()


def _choose(
    vectors: dict[str, models.VectorParams], wanted: str | None, collection: str
) -> tuple[str, models.VectorParams]:
    single = [name for name, params in vectors.items() if params.multivector_config is None]
    if wanted is None and len(single) == 1:
        wanted = single[0]
    if wanted is None or wanted not in single:
        raise InputError(
            f"choose the vector to compress with --vector; {collection!r} has these dense "
            f"vectors (multi-vectors cannot be compressed): {some(single) or 'none'}"
        )
    if vectors[wanted].distance not in settings.METRICS:
        raise InputError(
            f"{collection!r} uses {vectors[wanted].distance.value} distance, which a linear "
            "projection does not preserve; only Cosine, Dot and Euclid can be compressed"
        )
    return wanted, vectors[wanted]
