"""A compressed collection in Qdrant."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from qdrant_client import models

from eigentrim.arrays import Floats, unit
from eigentrim.errors import CheckFailed, EigentrimError, InputError
from eigentrim.ids import PointId
from eigentrim.stores.base import Aliases, Hit, Source
from eigentrim.stores.batch import Batch, Difference, ShardKey, Slice, same_payload, unpacked
from eigentrim.stores.codecs import Footprint
from eigentrim.stores.qdrant import codecs, settings
from eigentrim.stores.qdrant import layout as keys
from eigentrim.stores.qdrant.aliases import AliasTable
from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.layout import Layout, original_id, qdrant_id, read_state
from eigentrim.stores.qdrant.lease import Lease
from eigentrim.stores.qdrant.point import Point, as_batch, same_vector
from eigentrim.stores.qdrant.points import Points
from eigentrim.stores.qdrant.source import QdrantSource
from eigentrim.stores.state import State
from eigentrim.transform.record import sealed

_INDEXING_SECONDS = 24 * 3600
_FLOAT32_TOLERANCE = 1e-4
_FLOAT16_TOLERANCE = 1e-3


class QdrantTarget:
    def __init__(
        self,
        connection: Connection,
        name: str,
        real_name: str,
        layout: Layout,
        info: models.CollectionInfo,
    ) -> None:
        """Requests go to `name`, which may be an alias."""
        self.connection, self.name, self.layout, self.info = connection, name, layout, info
        self.transform, self.codec = layout.transform, layout.codec
        self.state = read_state(info, name)
        self.threads = connection.threads
        self._aliases = AliasTable(connection, name, real_name)
        self.aliases: Aliases | None = self._aliases
        self.points = Points(connection, name)

    def search(
        self, queries: Floats, limit: int, where: Any = None, native: bool = False
    ) -> list[list[Hit]]:
        layout = self.layout
        projected, scale = self.transform.project(queries)
        if isinstance(where, dict):
            where = models.Filter.model_validate(where)
        params = codecs.search_params(self.connection, self.info, layout.quantisation)
        shared = {"filter": where, "params": params, "using": layout.stored}
        requests = []
        for query, original in zip(projected.tolist(), queries, strict=True):
            request: dict[str, Any] = {"query": query, **shared}
            if layout.full is not None:
                first = models.Prefetch(**request, limit=limit * codecs.OVERSAMPLING)
                request = {"prefetch": first, "query": original.tolist(), "using": layout.full}
            requests.append(models.QueryRequest(**request, limit=limit, with_payload=True))
        found = self.points.search(requests)
        scores: Floats = np.zeros((len(found), max(map(len, found), default=0)))
        for row, points in zip(scores, found, strict=True):
            row[: len(points)] = [point.score for point in points]
        if not native and layout.full is None:
            scores = scale.to_original(scores)
        return [
            [
                Hit(original_id(point.id, payload := point.payload or {}), score, payload)
                for point, score in zip(points, row, strict=False)
            ]
            for points, row in zip(found, scores.tolist(), strict=True)
        ]

    def retrieve(
        self, ids: Sequence[PointId], shard_key: ShardKey = None, vectors: bool = True
    ) -> Batch:
        points = self.points.retrieve([qdrant_id(i) for i in ids], shard_key, True, True)
        batch = as_batch(points, self.layout.stored, self.transform.k, shard_key)
        payloads = [unpacked(point.payload) for point in points]
        return replace(
            batch,
            ids=list(map(original_id, batch.ids, payloads)),
            vectors=self.transform.restore(batch.vectors) if vectors else batch.vectors[:, :0],
            payloads=payloads,
        )

    def existing(self, ids: Sequence[PointId]) -> list[PointId]:
        asked = {qdrant_id(point_id): point_id for point_id in ids}
        return [asked[point.id] for point in self.points.retrieve(list(asked), None, False, False)]

    def claim(self) -> None:
        if self._aliases.mirrored():
            raise InputError(
                f"{self.name!r} mirrors its source, which must get every write; "
                "write through CompressedQdrantClient, or finalise the migration"
            )
        if self.state.phase != "live" and not self.written:
            self.mark_written()

    def mark_written(self) -> None:
        self._update(metadata={keys.WRITTEN: True})
        self._refresh()

    def write(self, batch: Batch) -> None:
        stored = self.layout.stored_vectors(batch.vectors, batch.ids)
        points = []
        for row, point_id in enumerate(batch.ids):
            vectors = dict(batch.others[row]) if batch.others else {}
            if batch.has_vector(row):
                for name, matrix in stored.items():
                    vectors[name] = matrix[row].tobytes()
            payload, stored_id = batch.payload(row), qdrant_id(point_id)
            if stored_id != point_id:
                payload = keys.with_original_id(unpacked(payload), point_id)
            points.append(Point(stored_id, vectors, payload))
        self.points.upsert(points, batch.shard_key)

    def erase(self, ids: Sequence[PointId], shard_key: ShardKey = None) -> None:
        self.points.delete([qdrant_id(point_id) for point_id in ids], shard_key)

    def differences(self, batch: Batch) -> list[Difference]:
        key, wanted = batch.shard_key, [qdrant_id(point_id) for point_id in batch.ids]
        if batch.span is None:
            points = self.points.retrieve(wanted, key, True, True)
        elif key in self.shard_keys():
            pages = self.points.pages(batch.span, True, True, expected=len(batch))
            points = [point for page, _ in pages for point in page]
        else:
            points = []
        held = {point.id: point for point in points}
        paired = [held.pop(point_id, None) for point_id in wanted]
        rows = [row for row, point in enumerate(paired) if point is not None]
        there = [point for point in paired if point is not None]
        stale = self._stale(batch if len(rows) == len(batch) else batch.take(rows), there)
        found = [Difference("extra", point_id, key) for point_id in held]
        found += [
            Difference("missing", i, key) for i, p in zip(batch.ids, paired, strict=True) if not p
        ]
        for row, point, is_stale in zip(rows, there, stale, strict=True):
            point_id, payload = batch.ids[row], point.payload
            if point.id != point_id:
                original_id(point.id, payload := unpacked(payload))
            if is_stale or not _same_vectors(batch.others[row] if batch.others else {}, point):
                found.append(Difference("vector", point_id, key))
            elif not same_payload(batch.payload(row), payload):
                found.append(Difference("payload", point_id, key))
        return found

    def _stale(self, batch: Batch, points: list[Point]) -> list[bool]:
        """Compare, and take out of the points, the vectors that the layout derives.

        A change smaller than the stored type's rounding leaves the target right as it is.
        """
        stale = np.zeros(len(batch), bool)
        configured = settings.dense_vectors(self.info)
        for name, expected in self.layout.stored_vectors(batch.vectors, batch.ids).items():
            held, params = as_batch(points, name, expected.shape[1], None), configured[name]
            if params.distance == models.Distance.COSINE:
                expected = unit(expected)
            half = params.datatype == models.Datatype.FLOAT16
            share = _FLOAT16_TOLERANCE if half else _FLOAT32_TOLERANCE
            allowed = share * np.abs(expected).max(axis=1, initial=0) + (1e-7 if half else 0)
            gaps = np.abs(expected - held.vectors).max(axis=1, initial=0)
            there, wanted = (True if b.present is None else b.present for b in (held, batch))
            stale |= np.not_equal(there, wanted) | (wanted & ~(gaps <= allowed))
        return list(stale.tolist())

    def ids(self) -> Iterator[list[PointId]]:
        for points, _ in self.points.pages(Slice(), False, True):
            yield [original_id(point.id, unpacked(point.payload)) for point in points]

    def count(self) -> int:
        return self.points.count()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        if self.connection.embedded:  # the folder's own lock keeps other processes out
            self._refresh()
            yield
            return
        lease, unfenced = Lease(self.points), self.points.fence
        with lease.held():
            self._refresh()
            self.points.fence = lease.check
            yield
            self.points.fence = unfenced  # after a failure it stays, and stops any straggler

    @contextmanager
    def loading(self, source: Source, bulk: bool) -> Iterator[None]:
        if self.connection.embedded:
            yield
            return
        if isinstance(source, QdrantSource):
            final = {**settings.final(source.info), "metadata": settings.user_metadata(source.info)}
        else:
            final = {"optimizers_config": settings.DEFAULT_INDEXING}
        try:
            if bulk:
                self._update(**settings.relaxed(isinstance(source, QdrantSource)))
            if isinstance(source, QdrantSource):
                self._add_keys_and_indexes(source)
            yield
        except BaseException:
            if bulk:
                with suppress(EigentrimError):  # the next run restores them if this one cannot
                    self._update(**final)
            raise
        if bulk or self.setting_differences(source):
            self._update(**final)

    def _add_keys_and_indexes(self, source: QdrantSource) -> None:
        for key, (shards, replicas) in source.shard_keys.items():
            if key is not None:
                self.connection.call(self._add_key, key, shards, replicas)
        present = settings.payload_indexes(self.info)
        for field, schema in settings.payload_indexes(source.info).items():
            if present.get(field) != schema:
                self.connection.call(
                    self.connection.client.create_payload_index, self.name, field, schema
                )

    def _add_key(self, key: int | str, shards: int, replicas: int) -> None:
        """Looks first, because a creation that timed out may have been applied."""
        if key not in self.shard_keys():
            self.connection.client.create_shard_key(self.name, key, shards, replicas)

    def shard_keys(self) -> dict[ShardKey, tuple[int, int]]:
        return settings.shard_keys(self.connection, self.name, self.info)

    def checkpoint(self, state: State) -> None:
        self._update(metadata={keys.STATE: sealed(state)})
        self.state = state

    def in_use(self) -> str | None:
        if self._aliases.mirrored():
            return None  # its source is the authority, whatever reads from the target
        if self.written:
            return "it has been written to directly"
        if names := [alias for alias, name in self._aliases.table().items() if name == self.name]:
            return f"the alias {names[0]!r} points at it"
        return "it has been cut over to" if self.state.phase == "live" else None

    @property
    def written(self) -> bool:
        return bool(self._metadata().get(keys.WRITTEN))

    def setting_differences(self, source: Source) -> list[str]:
        if not isinstance(source, QdrantSource) or self.connection.embedded:
            return []
        self._refresh()
        wanted = settings.comparable(source.info, source.shard_keys, source.vector)
        actual = settings.comparable(self.info, self.shard_keys(), *self.layout.names)
        # A server fills in defaults where embedded mode has nothing.
        names = wanted.keys() if source.connection.embedded else wanted.keys() | actual.keys()
        return [
            f"{name}: {wanted.get(name)!r} in the source, {actual.get(name)!r} in the target"
            for name in sorted(names)
            if wanted.get(name) != actual.get(name)
        ]

    def await_index(self) -> None:
        deadline, calm = time.monotonic() + _INDEXING_SECONDS, 0
        while calm < 2 and not self.connection.embedded:  # an optimiser takes a moment to start
            self._refresh()
            status = self.info.status
            if status == models.CollectionStatus.RED or time.monotonic() > deadline:
                raise CheckFailed(f"{self.name!r} is not indexed: {self.info.optimizer_status}")
            if status == models.CollectionStatus.GREY:  # optimisation waits for any update
                self._update(optimizers_config=models.OptimizersConfigDiff())
            calm = calm + 1 if status == models.CollectionStatus.GREEN else 0
            time.sleep(0.15 if calm else 0.5)

    def footprint(self) -> Footprint:
        transform, count = self.transform, self.info.points_count or 0
        links = self.info.config.hnsw_config.m
        return codecs.CODECS.footprint(self.codec, transform.input_dim, transform.k, count, links)

    def details(self) -> dict[str, Any]:
        return {
            "store": "qdrant",
            "vector": self.layout.vector,
            "stored_vector": self.layout.stored,
            "mirrored": self._aliases.mirrored(),
        }

    def save(self) -> None:
        """Every write has been applied by the time it returns."""

    def close(self) -> None:
        self.connection.close()

    def _metadata(self) -> dict[str, Any]:
        return self.info.config.metadata or {}

    def _refresh(self) -> None:
        self.info = self.connection.call(self.connection.client.get_collection, self.name)
        self.state = read_state(self.info, self.name)

    def _update(self, **changes: Any) -> None:
        self.points.fence()
        self.connection.call(self.connection.client.update_collection, self.name, **changes)


def _same_vectors(expected: dict[str, Any], point: Point) -> bool:
    return expected.keys() == point.vectors.keys() and all(
        same_vector(vector, point.vectors[name], _FLOAT16_TOLERANCE)
        for name, vector in expected.items()
    )
