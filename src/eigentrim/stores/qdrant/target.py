"""A compressed collection in Qdrant, as its migration sees it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Self

from qdrant_client import models

from eigentrim.errors import CheckFailed, EigentrimError
from eigentrim.ids import PointId
from eigentrim.stores.batch import Batch, Difference, ShardKey, Slice, same_value, unpacked
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.qdrant import layout as keys
from eigentrim.stores.qdrant import settings
from eigentrim.stores.qdrant.differences import differences
from eigentrim.stores.qdrant.index import QdrantIndex
from eigentrim.stores.qdrant.layout import original_id
from eigentrim.stores.qdrant.lease import Lease
from eigentrim.stores.qdrant.source import QdrantSource
from eigentrim.stores.qdrant.switch import QdrantSwitch
from eigentrim.stores.state import State
from eigentrim.transform.record import sealed

_INDEXING_SECONDS = 24 * 3600


class QdrantTarget(QdrantIndex):
    id_order: str | None = "qdrant"

    @property
    def server(self) -> Self:
        return self

    @cached_property
    def switch(self) -> QdrantSwitch:
        return QdrantSwitch(self)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        if self.connection.embedded:  # the folder's own lock keeps other processes out
            self.refresh()
            yield
            return
        lease, unfenced = Lease(self.points), self.points.fence
        with lease.held():
            self.refresh()
            self.points.fence = lease.check
            yield
            self.points.fence = unfenced  # after a failure it stays, and stops any straggler

    @contextmanager
    def loading(self, source: Source, bulk: bool) -> Iterator[None]:
        if self.connection.embedded:
            yield
            return
        if isinstance(source, QdrantSource):
            stale = dict.fromkeys(settings.user_metadata(self.info))  # None removes a key
            metadata = stale | settings.user_metadata(source.info)
            final = {**settings.final(source.info), "metadata": metadata}
        else:
            final = {"optimizers_config": settings.DEFAULT_INDEXING}
        try:
            if bulk:
                self.update(**settings.relaxed(isinstance(source, QdrantSource)))
            if isinstance(source, QdrantSource):
                self._match_keys_and_indexes(source)
            yield
        except BaseException:
            if bulk:
                with suppress(EigentrimError):  # the next run restores them if this one cannot
                    self.update(**final)
            raise
        if bulk or self.setting_differences(source):
            self.update(**final)
            self.refresh()

    def _match_keys_and_indexes(self, source: QdrantSource) -> None:
        for key, (shards, replicas) in source.shard_keys.items():
            if key is not None:
                self.connection.call(self._add_key, key, shards, replicas)
        client = self.connection.client
        for key in self.shard_keys().keys() - source.shard_keys.keys():
            if key is not None:
                self.connection.call(client.delete_shard_key, self.name, key)
        present, wanted = map(settings.payload_indexes, (self.info, source.info))
        for field in present.keys() - wanted.keys():
            self.connection.call(client.delete_payload_index, self.name, field)
        for field, schema in wanted.items():
            if present.get(field) != schema:
                self.connection.call(client.create_payload_index, self.name, field, schema)

    def _add_key(self, key: int | str, shards: int, replicas: int) -> None:
        """Looks first, because a creation that timed out may have been applied."""
        if key not in self.shard_keys():
            self.connection.client.create_shard_key(self.name, key, shards, replicas)

    def shard_keys(self) -> dict[ShardKey, tuple[int, int]]:
        return settings.shard_keys(self.connection, self.name, self.info)

    def checkpoint(self, state: State) -> None:
        self.update(metadata={keys.STATE: sealed(state)})
        self.state = state

    def in_use(self) -> str | None:
        if self.mirrored():
            return None  # its source is the authority, whatever reads from the target
        if self.switch.written:
            return "it has been written to directly"
        if names := [alias for alias, name in self.switch.table().items() if name == self.name]:
            return f"the alias {names[0]!r} points at it"
        return "it has been cut over to" if self.state.phase == "live" else None

    def differences(self, batch: Batch) -> list[Difference]:
        wanted = list(map(self.stored_id, batch.ids))
        if batch.span is None:
            points = self.points.retrieve(wanted, batch.shard_key, True, True)
        elif batch.shard_key in self.shard_keys():
            pages = self.points.pages(batch.span, True, True, expected=len(batch))
            points = [point for page, _ in pages for point in page]
        else:
            points = []
        return differences(batch, wanted, points, self.layout, settings.dense_vectors(self.info))

    def ids(self) -> Iterator[list[PointId]]:
        for points, _ in self.points.pages(Slice(), False, [keys.ORIGINAL_ID]):
            yield [original_id(point.id, unpacked(point.payload)) for point in points]

    def sibling(self, name: str) -> "QdrantTarget | None":
        info = self.connection.call(self.connection.client.get_collection, name)
        layout = keys.Layout.read(info, name)
        return None if layout is None else QdrantTarget(self.connection, name, name, layout, info)

    def setting_differences(self, source: Source) -> list[str]:
        if not isinstance(source, QdrantSource) or self.connection.embedded:
            return []
        self.refresh()
        wanted = settings.comparable(source.info, source.shard_keys, source.vector)
        actual = settings.comparable(self.info, self.shard_keys(), *self.layout.names)
        # A server fills in defaults where embedded mode has nothing.
        names = wanted.keys() if source.connection.embedded else wanted.keys() | actual.keys()
        return [
            f"{name}: {wanted.get(name)!r} in the source, {actual.get(name)!r} in the target"
            for name in sorted(names)
            if not same_value(wanted.get(name), actual.get(name))
        ]

    def most_hits(self) -> int | None:
        strict = self.layout.strict
        return strict.max_query_limit if strict else None

    def await_index(self) -> None:
        deadline, calm = time.monotonic() + _INDEXING_SECONDS, 0
        while calm < 2 and not self.connection.embedded:  # an optimiser takes a moment to start
            self.refresh()
            status = self.info.status
            if status == models.CollectionStatus.RED or time.monotonic() > deadline:
                raise CheckFailed(f"{self.name!r} is not indexed: {self.info.optimizer_status}")
            if status == models.CollectionStatus.GREY:  # optimisation waits for any update
                self.update(optimizers_config=models.OptimizersConfigDiff())
            calm = calm + 1 if status == models.CollectionStatus.GREEN else 0
            time.sleep(0.15 if calm else 0.5)
