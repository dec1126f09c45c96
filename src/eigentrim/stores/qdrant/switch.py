"""Aliases: the application's own, and those of a mirror."""

import time
from collections.abc import Sequence

from pydantic import TypeAdapter
from qdrant_client import models

from eigentrim.errors import CheckFailed
from eigentrim.ids import PointId
from eigentrim.stores.batch import Batch, Difference, ShardKey, mark_of
from eigentrim.stores.protocols.switching import Late
from eigentrim.stores.qdrant import guarding
from eigentrim.stores.qdrant.compressed import source_at
from eigentrim.stores.qdrant.index import QdrantIndex
from eigentrim.stores.qdrant.layout import (
    GATE_PREFIX,
    LATE,
    MIRROR_PREFIX,
    MIRRORED,
    VECTOR_EDITS,
    WRITTEN,
    is_written,
)
from eigentrim.stores.qdrant.point import Point
from eigentrim.stores.qdrant.source import QdrantSource

WRITER_LAG = 2.0
"""A client acknowledges a write only if it has looked at the aliases within this many seconds."""
_SETTLE_SECONDS = 600
_REOPENED = "eigentrim_reopened"
_LATE = TypeAdapter(list[Late])


class QdrantSwitch:
    def __init__(self, index: QdrantIndex) -> None:
        self._index, self._connection, self.target = index, index.connection, index.real_name
        self._name = index.name

    def source(self) -> QdrantSource | None:
        origin = self._index.state.origin
        if origin.collection is None or not origin.same_server:
            return None
        return source_at(self._connection, origin.collection, origin.vector)

    @property
    def written(self) -> bool:
        return is_written(self._index.info)

    def mark_written(self) -> None:
        self._index.update(metadata={WRITTEN: True})
        self._index.refresh()

    def moved(self) -> bool:
        return self._name != self.target and self._connection.real_name(self._name) != self.target

    def table(self) -> dict[str, str]:
        return self._connection.aliases()

    def is_collection(self, name: str) -> bool:
        listed = self._connection.call(self._connection.client.get_collections).collections
        return any(collection.name == name for collection in listed)

    def point(self, alias: str, collection: str | None) -> None:
        def move() -> None:
            action: models.AliasOperations
            if collection is not None:  # it overwrites; deleting first could lose the alias
                creation = models.CreateAlias(alias_name=alias, collection_name=collection)
                action = models.CreateAliasOperation(create_alias=creation)
            elif alias in self.table():
                action = models.DeleteAliasOperation(
                    delete_alias=models.DeleteAlias(alias_name=alias)
                )
            else:
                return
            self._connection.client.update_collection_aliases([action])

        self._connection.call(move)

    def mirrors(self) -> dict[str, str]:
        table = self.table().items()
        return {a.removeprefix(MIRROR_PREFIX): c for a, c in table if a.startswith(MIRROR_PREFIX)}

    def aliases_of(self, collection: str) -> list[str]:
        ours = (MIRROR_PREFIX, GATE_PREFIX)
        return [a for a, c in self.table().items() if c == collection and not a.startswith(ours)]

    @property
    def reopened(self) -> bool:
        return bool((self._index.info.config.metadata or {}).get(_REOPENED))

    def mirrored(self) -> bool:
        return not {MIRROR_PREFIX + self.target, GATE_PREFIX + self.target}.isdisjoint(self.table())

    def mirror(self, source: str | None, reopened: bool = False) -> None:
        """The gate is there before writers hear of a mirror, and until all know that it is over."""
        marker, gate = MIRROR_PREFIX + self.target, GATE_PREFIX + self.target
        if source is not None:
            self.point(gate, self.target)
        noted = {_REOPENED: reopened or None} if reopened or self.reopened else {}
        self._index.update(metadata={MIRRORED: source and self.target, **noted})  # for narrow keys
        self.point(marker, source)
        time.sleep(WRITER_LAG)
        if source is None:
            self.point(gate, None)

    def await_writers(self) -> None:
        if not self._connection.embedded:
            time.sleep(WRITER_LAG)
            self.settle()

    def settle(self) -> None:
        deadline = time.monotonic() + _SETTLE_SECONDS
        self._index.refresh()
        while (queue := self._index.info.update_queue) and (queue.length or queue.deferred_points):
            if time.monotonic() > deadline:
                raise CheckFailed(f"{self.target!r} still has writes that cannot be read yet")
            time.sleep(0.1)
            self._index.refresh()

    def watch(self) -> None:
        if VECTOR_EDITS not in (self._index.info.config.metadata or {}):
            guarding.note_vector_edits(self._index)

    def guard(self, alias: str) -> None:
        guarding.require_no_vector_edits(self._index, alias)
        guarding.require_decoy(self._index)

    def marks(self, ids: Sequence[PointId], shard_key: ShardKey) -> dict[PointId, int]:
        stored = list(map(self._index.stored_id, ids))
        return self._marks(self._index.points.retrieve(stored, shard_key, True, True), ids)

    def marked_differences(self, batch: Batch) -> tuple[list[Difference], dict[PointId, int]]:
        points = self._index.held_for(batch)
        marks = self._marks(points, batch.ids)
        return self._index.differences_from(batch, points), marks

    def _marks(self, points: list[Point], ids: Sequence[PointId]) -> dict[PointId, int]:
        given = {self._index.stored_id(point_id): point_id for point_id in ids}
        return {given.get(p.id, p.id): mark_of(p.payload, p.vectors) for p in points}

    def late(self) -> list[Late]:
        return _LATE.validate_json((self._index.info.config.metadata or {}).get(LATE) or "[]")

    def note_late(self, late: list[Late]) -> None:
        if late or self.late():
            self._index.update(metadata={LATE: _LATE.dump_json(late).decode() if late else None})
            self._index.refresh()
