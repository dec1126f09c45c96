"""A compressed collection in Qdrant, as its users see it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import ValidationError
from qdrant_client import models

from eigentrim.arrays import Floats, Mask, lengths, unit
from eigentrim.errors import InputError
from eigentrim.ids import PointId
from eigentrim.recording import Asked
from eigentrim.stores.batch import Batch, Difference, ShardKey, Slice, unpacked
from eigentrim.stores.codecs import Footprint
from eigentrim.stores.protocols.searching import Hit, Neighbours
from eigentrim.stores.protocols.tuning import Notes, Ranking, Stored
from eigentrim.stores.qdrant import claims, codecs, notes, searching, settings
from eigentrim.stores.qdrant import layout as keys
from eigentrim.stores.qdrant.arrivals import Noter
from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.differences import differences, stands_for
from eigentrim.stores.qdrant.layout import Layout, original_id, qdrant_id, read_state
from eigentrim.stores.qdrant.point import Point, as_batch
from eigentrim.stores.qdrant.points import Points
from eigentrim.transform import Transform


def _as_filter(where: Any) -> models.Filter | None:
    try:
        return None if where is None else models.Filter.model_validate(where)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"this is not a Qdrant filter ({place}: {first['msg']})") from None


class QdrantIndex:
    filters: str | None = "qdrant"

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
        self.real_name = real_name
        self.points, self._claimed = Points(connection, name), False
        copied_embedded = connection.embedded and self.state.origin.collection is not None
        self.stored_id = partial(qdrant_id, as_spelled=copied_embedded)
        self.migrated = layout.migrated or layout.transform
        self._noter, self._followed = Noter(), time.monotonic()

    def search(
        self, queries: Floats, limit: int, where: Any = None, native: bool = False
    ) -> list[list[Hit]]:
        return self._search(queries, Asked(limit, where), native, True)

    def nearest(
        self, queries: Floats, limit: int, where: Any = None, native: bool = False
    ) -> Neighbours:
        return Neighbours.of(self._search(queries, Asked(limit, where), native, [keys.ORIGINAL_ID]))

    def search_as(self, queries: Floats, asked: Asked) -> list[list[Hit]]:
        return self._search(queries, asked, False, [keys.ORIGINAL_ID])

    def tried(
        self, transform: Transform, queries: Floats, limit: int, alone: bool = False
    ) -> list[Ranking]:
        found = self._hits(transform, queries, Asked(limit), True, [keys.ORIGINAL_ID], alone)
        return [Ranking([hit.id for hit in hits], [hit.score for hit in hits]) for hits in found]

    def _search(
        self, queries: Floats, asked: Asked, native: bool, payload: bool | list[str]
    ) -> list[list[Hit]]:
        if time.monotonic() - self._followed > notes.FOLLOW_SECONDS:
            self._followed = time.monotonic()
            with suppress(Exception):  # the revision that it has is still right, so no retries
                self._take_up(self.connection.client.get_collection(self.name))
        return self._hits(self.transform, queries, asked, native, payload, False)

    def _hits(
        self,
        transform: Transform,
        queries: Floats,
        asked: Asked,
        native: bool,
        payload: bool | list[str],
        alone: bool,
    ) -> list[list[Hit]]:
        layout, limit, given = self.layout, asked.limit, asked.params or {}
        projected, scale = transform.project(queries)
        where, full = _as_filter(asked.filter), None if alone else layout.full
        wanted = (
            limit
            if full is None
            else searching.candidates(layout.strict, limit, codecs.OVERSAMPLING)
        )
        codes = given.get("quantization") or {}
        params = given | searching.search_params(
            self.codec, layout.strict, wanted, given.get("hnsw_ef"), codes.get("oversampling")
        )
        if "quantization" in params:
            params["quantization"] = codes | (params["quantization"] or {})
        shared = {
            "filter": where,
            "params": None if self.connection.embedded else params,
            "using": layout.stored,
        }
        requests = []
        for query, original in zip(projected.tolist(), queries, strict=True):
            request: dict[str, Any] = {"query": query, **shared}
            if full is not None:
                first = models.Prefetch(**request, limit=wanted)
                request = {"prefetch": first, "query": original.tolist(), "using": full}
            requests.append(models.QueryRequest(**request, limit=limit, with_payload=payload))
        found = self.points.search(requests)
        scores: Floats = np.zeros((len(found), max(map(len, found), default=0)))
        for row, points in zip(scores, found, strict=True):
            row[: len(points)] = [point.score for point in points]
        if not native and full is None:
            scores = scale.to_original(scores)
        return [
            [
                Hit(original_id(point.id, held := point.payload or {}), score, held)
                for point, score in zip(points, row, strict=False)
            ]
            for points, row in zip(found, scores.tolist(), strict=True)
        ]

    def retrieve(
        self, ids: Sequence[PointId], shard_key: ShardKey = None, vectors: bool = True
    ) -> Batch:
        points = self.points.retrieve([self.stored_id(i) for i in ids], shard_key, True, True)
        batch = as_batch(points, self.layout.stored, self.transform.k, shard_key)
        payloads = [unpacked(point.payload) for point in points]
        return replace(
            batch,
            ids=list(map(original_id, batch.ids, payloads, strict=True)),
            vectors=self.layout.stand_ins(batch.vectors) if vectors else batch.vectors[:, :0],
            payloads=payloads,
        )

    def stored(self, ids: Sequence[PointId]) -> Stored:
        asked, name = {self.stored_id(point_id): point_id for point_id in ids}, self.layout.stored
        points = self.points.retrieve(list(asked), None, [name], False)
        batch = as_batch(points, name, self.transform.k, None).with_vectors()
        bias = lengths(batch.vectors) ** 2 / -2 * (self.transform.stored_metric == "euclid")
        return Stored([asked[point_id] for point_id in batch.ids], batch.vectors, bias)

    def existing(self, ids: Sequence[PointId]) -> list[PointId]:
        asked = {qdrant_id(point_id): point_id for point_id in ids}
        if self.connection.embedded:
            asked |= {s.replace("-", ""): i for s, i in asked.items() if isinstance(s, str)}
        return [asked[point.id] for point in self.points.retrieve(list(asked), None, False, False)]

    def matching(self, where: Any = None) -> list[PointId]:
        pages = self.points.pages(Slice(), False, [keys.ORIGINAL_ID], _as_filter(where))
        return [original_id(p.id, unpacked(p.payload)) for page, _ in pages for p in page]

    def holds(self, ids: Sequence[PointId], vectors: Floats) -> Mask:
        stored, name, k = list(map(self.stored_id, ids)), self.layout.stored, self.transform.k
        points = self.points.retrieve(list(set(stored)), None, [name], False)
        batch = as_batch(points, name, k, None)
        held = dict(zip(batch.ids, batch.vectors, strict=True))
        expected = self.transform.documents(unit(vectors) if self.transform.unit_input else vectors)
        rows = np.reshape([held.get(i, np.zeros(k)) for i in stored], (-1, k))
        return stands_for(rows, expected, self.layout.configured[name])

    def claim(self) -> None:
        if self.mirrored():
            raise InputError(
                f"{self.name!r} mirrors its source, which must get every write; "
                "write through CompressedQdrantClient, or finalise the migration"
            )
        if not self._claimed:
            self.refresh()
            server = claims.ClientAsking(self.connection.client)
            for step in (claims.require_no_hidden_mirror, claims.claim):
                self.connection.call(step, server, self.real_name, self.info)
            self.refresh()
            self._claimed = True

    def shard_keys(self) -> dict[ShardKey, tuple[int, int]]:
        return settings.shard_keys(self.connection, self.name, self.info)

    def held_for(self, batch: Batch) -> list[Point]:
        """Its points or, if it is a whole range of ids, whatever is in that range."""
        if batch.span is None:
            wanted = list(map(self.stored_id, batch.ids))
            return self.points.retrieve(wanted, batch.shard_key, True, True)
        if batch.shard_key not in self.shard_keys():
            return []
        pages = self.points.pages(batch.span, True, True, expected=len(batch))
        return [point for page, _ in pages for point in page]

    def differences_from(self, batch: Batch, held: list[Point]) -> list[Difference]:
        wanted = list(map(self.stored_id, batch.ids))
        return differences(batch, wanted, held, self.layout, self.layout.configured)

    def mirrored(self) -> bool:
        return keys.MIRROR_PREFIX + self.real_name in self.connection.aliases()

    def write(self, batch: Batch) -> None:
        named, lifted = self.layout.lifted(batch)
        for layout, given in lifted:
            for name, matrix in layout.stored_vectors(given.vectors, batch.ids).items():
                for row, vectors in enumerate(named):
                    if given.has_vector(row):
                        vectors[name] = matrix[row].tobytes()
        points = []
        for row, (point_id, vectors) in enumerate(zip(batch.ids, named, strict=True)):
            payload, stored_id = batch.payload(row), self.stored_id(point_id)
            if stored_id != point_id:
                payload = keys.with_original_id(unpacked(payload), point_id)
            points.append(Point(stored_id, vectors, payload))
        self.points.upsert(points, batch.shard_key)

    def erase(self, ids: Sequence[PointId], shard_key: ShardKey = None) -> None:
        self.points.delete([self.stored_id(point_id) for point_id in ids], shard_key)

    def count(self) -> int:
        return self.points.count()

    def footprint(self) -> Footprint:
        transform, count = self.transform, self.count()
        links = self.info.config.hnsw_config.m
        return codecs.CODECS.footprint(self.codec, transform.input_dim, transform.k, count, links)

    def details(self) -> dict[str, Any]:
        also = {
            other.vector: f"{other.transform.k} {other.codec.name}" for other in self.layout.more
        }
        return {
            **({"also": also} if also else {}),
            "store": "qdrant",
            "vector": self.layout.vector,
            "stored_vector": self.layout.stored,
            "mirrored": self.mirrored(),
        }

    def save(self) -> None:
        """Every write has been applied by the time it returns."""
        self.note_arrivals()

    def close(self) -> None:
        self.save()
        self.connection.close()

    def arrived(self, vectors: Floats) -> None:
        server = claims.ClientAsking(self.connection.client)
        self._noter.add(server, self.real_name, self.layout, vectors)

    def note_arrivals(self) -> None:
        self._noter.flush(claims.ClientAsking(self.connection.client), self.real_name, self.layout)

    @property
    def notes(self) -> Notes:
        def read() -> dict[str, Any]:
            self.refresh()
            return self.info.config.metadata or {}

        return notes.MetadataNotes(self.layout.notes, read, lambda new: self.update(metadata=new))

    def follow(self) -> None:
        self._take_up(self.connection.call(self.connection.client.get_collection, self.name))

    def _take_up(self, info: models.CollectionInfo) -> None:
        newest = Layout.read(info, self.name)
        if newest and (ours := newest.of(self.layout.vector)) and ours.stored == self.layout.stored:
            self.layout, self.transform = ours, ours.transform

    def refresh(self) -> None:
        self.info = self.connection.call(self.connection.client.get_collection, self.name)
        self.state, self.layout = read_state(self.info, self.name), self.layout.under(self.info)

    def update(self, **changes: Any) -> None:
        self.points.fence()
        self.connection.call(self.connection.client.update_collection, self.name, **changes)
