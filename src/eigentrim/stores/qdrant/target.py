"""A compressed collection in Qdrant, as its migration sees it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Self

from eigentrim.errors import EigentrimError
from eigentrim.ids import PointId
from eigentrim.stores.batch import Batch, Difference, Slice, same_value, unpacked
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.qdrant import layout as keys
from eigentrim.stores.qdrant import settings
from eigentrim.stores.qdrant.codecs import scaled_threshold
from eigentrim.stores.qdrant.compressed import source_at
from eigentrim.stores.qdrant.index import QdrantIndex
from eigentrim.stores.qdrant.indexing import await_index
from eigentrim.stores.qdrant.layout import original_id
from eigentrim.stores.qdrant.lease import Lease
from eigentrim.stores.qdrant.source import QdrantSource
from eigentrim.stores.qdrant.switch import QdrantSwitch
from eigentrim.stores.recovering import NoOriginals
from eigentrim.stores.state import State
from eigentrim.transform.record import sealed

_THRESHOLD = "optimizers_config.indexing_threshold"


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

    revising = exclusive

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
        scaled = {"indexing_threshold": self._indexing_threshold(source)}
        final["optimizers_config"] = final["optimizers_config"].model_copy(update=scaled)

        def restore() -> None:
            self.update(**final)
            if isinstance(source, QdrantSource) and (
                newer := settings.newer(source.connection, source.points.name)
            ):
                self.connection.json("PATCH", "collections", self.name, body=newer)

        try:
            if bulk:
                self.update(**settings.relaxed(isinstance(source, QdrantSource)))
            if isinstance(source, QdrantSource):
                self._match_keys_and_indexes(source)
            yield
        except BaseException:
            if bulk:
                with suppress(EigentrimError):  # the next run restores them if this one cannot
                    restore()
            raise
        if bulk or self.setting_differences(source):
            restore()
            self.refresh()

    def _indexing_threshold(self, source: Source) -> int:
        """It is in kilobytes, so the source's would leave d/k times as many points unindexed."""
        given, params = settings.DEFAULT_INDEXING, None
        if isinstance(source, QdrantSource):
            given, params = settings.final(source.info)["optimizers_config"], source.params
        return scaled_threshold(given.indexing_threshold or 0, self.codec, self.transform, params)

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

    def checkpoint(self, state: State) -> None:
        self.update(metadata={keys.STATE: sealed(state)})
        self.state = state

    def in_use(self) -> str | None:
        if self.switch.written:
            return "it has been written to directly"
        table, gate = self.switch.table(), keys.GATE_PREFIX + self.name
        if names := [alias for alias, name in table.items() if name == self.name and alias != gate]:
            return f"the alias {names[0]!r} points at it"
        return "it has been cut over to" if self.state.phase == "live" else None

    def differences(self, batch: Batch) -> list[Difference]:
        return self.differences_from(batch, self.held_for(batch))

    def ids(self) -> Iterator[list[PointId]]:
        for points, _ in self.points.pages(Slice(), False, [keys.ORIGINAL_ID]):
            yield [original_id(point.id, unpacked(point.payload)) for point in points]

    def sibling(self, name: str) -> QdrantTarget | None:
        info = self.connection.call(self.connection.client.get_collection, name)
        layout = keys.Layout.read(info, name)
        return None if layout is None else QdrantTarget(self.connection, name, name, layout, info)

    def searched_as(self, vector: str) -> QdrantTarget | None:
        if (ours := self.layout.of(vector)) is None:
            return None
        return QdrantTarget(self.connection, self.name, self.real_name, ours, self.info)

    def originals(self) -> Source | None:
        try:
            return source_at(self.connection, self.real_name, self.layout.vector)
        except NoOriginals:
            return None

    def further(self, source: Source) -> list[tuple[Source, QdrantTarget]]:
        if not isinstance(source, QdrantSource):
            return []
        return [
            (
                source_at(source.connection, source.points.name, other.vector),
                QdrantTarget(self.connection, self.name, self.real_name, other, self.info),
            )
            for other in self.layout.more
        ]

    def setting_differences(self, source: Source) -> list[str]:
        if not isinstance(source, QdrantSource) or self.connection.embedded:
            return []
        self.refresh()
        compressed = [one.vector for one in self.layout.all]
        wanted = settings.comparable(source.info, source.shard_keys, *compressed)
        ours = *compressed, *(name for one in self.layout.all for name in one.names)
        actual = settings.comparable(self.info, self.shard_keys(), *ours)
        wanted |= settings.flattened(settings.newer(source.connection, source.points.name))
        actual |= settings.flattened(settings.newer(self.connection, self.name))
        if actual.get(_THRESHOLD) == self._indexing_threshold(source):
            wanted[_THRESHOLD] = actual[_THRESHOLD]
        # A server fills in defaults where embedded mode has nothing.
        names = wanted.keys() if source.connection.embedded else wanted.keys() | actual.keys()
        return [
            f"{name}: {wanted.get(name)!r} in the source, {actual.get(name)!r} in the target"
            for name in sorted(names)
            if not same_value(wanted.get(name), actual.get(name))
        ]

    def under_other_keys(self, source: Source) -> Iterator[list[Difference]]:
        known = source.shard_keys if isinstance(source, QdrantSource) else {None}
        for key in self.shard_keys().keys() - known:
            for points, _ in self.points.pages(Slice(shard_key=key), False, False):
                yield [Difference("extra", point.id, key) for point in points]

    def most_hits(self) -> int | None:
        strict = self.layout.strict
        return strict.max_query_limit if strict else None

    def await_index(self) -> None:
        await_index(self)
