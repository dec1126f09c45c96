"""A compressed Qdrant collection as a source, which looks as it did before it was compressed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from qdrant_client import models

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.evaluation.exact import TopK
from eigentrim.ids import PointId, key_of
from eigentrim.recording import Asked
from eigentrim.stores import recovering
from eigentrim.stores.batch import Batch, ShardKey, Slice, unpacked
from eigentrim.stores.codecs import Footprint
from eigentrim.stores.protocols.searching import Hit
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.qdrant import codecs, settings
from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.differences import compresses_to
from eigentrim.stores.qdrant.failures import NotFound
from eigentrim.stores.qdrant.index import QdrantIndex
from eigentrim.stores.qdrant.layout import MIRROR_PREFIX, ORIGINAL_ID, Layout, original_id
from eigentrim.stores.qdrant.point import Point, as_batch
from eigentrim.stores.qdrant.source import Missing, QdrantSource
from eigentrim.stores.qdrant.transport import Names

Keeper = Callable[[Layout], Source]
"""Opens the source that has the originals of one compressed vector."""


def source_at(
    connection: Connection, name: str, vector: str | None, keeper: Keeper | None = None
) -> QdrantSource:
    """The collection with this real name, whether it is compressed or not."""
    try:
        info = connection.call(connection.client.get_collection, name)
    except NotFound:
        raise Missing(f"there is no collection {name!r} at {connection.address}") from None
    if (layout := Layout.read(info, name)) is None:
        return QdrantSource(connection, name, vector, info)
    return CompressedSource(QdrantIndex(connection, name, name, layout, info), vector, keeper)


class CompressedSource(QdrantSource):
    def __init__(self, index: QdrantIndex, vector: str | None, keeper: Keeper | None) -> None:
        self.index, layout, name = index, index.layout, repr(index.name)
        if index.state.phase == "copying":
            raise InputError(f"the migration into {name} has not finished; run it again")
        chosen = layout.vector if vector is None else vector
        super().__init__(index.connection, index.name, chosen, index.info)
        self.compressed: Sequence[str] = [one.vector for one in layout.all]
        self.layout = layout.of(self.vector)
        """None if the vector that is read was only carried."""
        self.transform = self.layout.transform if self.layout else None
        self._keepers: dict[str, Source] = {}
        self._owns_keepers = keeper is not None
        for one in layout.all:
            if one.full is None:
                self._keepers[one.vector] = found = (keeper or self._own_source)(one)
                recovering.require_shape(found, one.transform.input_dim, name)
                self.threads = min(self.threads, found.threads)
        self.keeper = next(iter(self._keepers.values()), None)
        if self.keeper:
            recovering.require_some(self, name)

    def _own_source(self, one: Layout) -> Source:
        origin, name = self.index.state.origin, self.index.name
        mirrored = self.connection.aliases().get(MIRROR_PREFIX + name)
        if (kept := mirrored or (origin.collection if origin.same_server else None)) is None:
            raise recovering.no_originals(repr(name))
        try:
            return source_at(self.connection, kept, one.vector)
        except Missing:
            raise recovering.no_originals(
                repr(name), f", and its source {kept!r} is gone"
            ) from None

    def _shown(self, info: models.CollectionInfo) -> models.CollectionInfo:
        layouts, config = self.index.layout.all, info.config
        held = settings.dense_vectors(info)
        ours = {name for one in layouts for name in one.names}
        vectors = {name: params for name, params in held.items() if name not in ours}
        for one in layouts:
            vectors[one.vector] = codecs.original_params(one.codec, one.transform, held[one.stored])
        optimizer, first = config.optimizer_config, layouts[0]
        if threshold := optimizer.indexing_threshold:
            threshold = codecs.unscaled_threshold(threshold, first.codec, first.transform)
        changes = {
            "params": config.params.model_copy(update={"vectors": vectors}),
            "optimizer_config": optimizer.model_copy(update={"indexing_threshold": threshold}),
        }
        return info.model_copy(update={"config": config.model_copy(update=changes)})

    def _wanted(self, full: bool, payload: bool) -> tuple[Names, bool]:
        names = [self.layout.names[-1] if self.layout else self.vector]
        return full or names, True  # a payload may hold the point's own id

    def _batch(self, points: list[Point], key: ShardKey, span: Slice | None = None) -> Batch:
        points = [_under_own_id(point) for point in points]
        lost, rounded = frozenset[PointId](), False
        batch = None if self.layout else as_batch(points, self.vector, self.dim, key, span)
        for one in self.index.layout.all:
            if one.vector != self.vector and not any(one.stored in p.vectors for p in points):
                continue
            originals = self._originals(one, points, key, span)
            lost, rounded = lost | originals.lost, rounded or originals.rounded
            if one.vector == self.vector:
                batch = originals
                continue
            for row, point in enumerate(points):
                if originals.has_vector(row):
                    point.vectors[one.vector] = originals.vectors[row].tobytes()
        assert batch is not None
        return replace(batch, lost=lost, rounded=rounded)

    def _originals(
        self, one: Layout, points: list[Point], key: ShardKey, span: Slice | None
    ) -> Batch:
        stored = as_batch(points, one.stored, one.transform.k, key, span)
        if one.full is not None:
            kept = as_batch(points, one.full, one.transform.input_dim, key, span)
            return replace(kept, rounded=True)
        holds = partial(compresses_to, one, one.stored, stored.vectors)
        return recovering.recovered(stored, self._keepers[one.vector], holds)

    def fetch(
        self, ids: Sequence[PointId], shard_key: ShardKey = None, full: bool = False
    ) -> Iterator[Batch]:
        """Each point comes under the id that it was asked for by: its own, or its stored one."""
        stored = list(map(self.index.stored_id, ids))
        asked = {key_of(there): given for there, given in zip(stored, ids, strict=True)}
        for batch in super().fetch(stored, shard_key, full):
            named = {i: asked[key_of(self.index.stored_id(i))] for i in batch.ids}
            named = {i: i if key_of(i) == key_of(given) else given for i, given in named.items()}
            yield replace(
                batch, ids=list(named.values()), lost=frozenset(named[i] for i in batch.lost)
            )

    def nearest(self, queries: Floats, asked: Asked) -> list[list[Hit]]:
        """Exact, since against this collection's own hits each resize would lower the bar."""
        top = TopK(queries, asked.limit, self.metric)
        where = asked.filter and models.Filter.model_validate(asked.filter)
        for page, _ in self.points.pages(Slice(), *self._wanted(False, False), where or None):
            batch = self._batch(page, None).with_vectors()
            top.add(batch.vectors, batch.ids)
        return [
            [Hit(point_id, score, {}) for point_id, score in zip(ids, scores, strict=False)]
            for ids, scores in zip(top.ids(), top.result()[1].tolist(), strict=True)
        ]

    def settle(self) -> None:
        super().settle()
        for keeper in self._keepers.values():
            keeper.settle()

    def footprint(self) -> Footprint:
        return self.index.footprint() if self.layout else super().footprint()

    def close(self) -> None:
        for keeper in self._keepers.values() if self._owns_keepers else ():
            keeper.close()
        super().close()


def _under_own_id(point: Point) -> Point:
    if isinstance(point.id, int) or ORIGINAL_ID not in (payload := unpacked(point.payload)):
        return point
    return Point(original_id(point.id, payload), point.vectors, payload)
