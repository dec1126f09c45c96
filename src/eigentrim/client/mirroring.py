"""Writes during a mirrored migration: the original goes to the source, and `sync` follows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from qdrant_client import models

from eigentrim.arrays import Floats, lengths, unit
from eigentrim.client.arguments import with_vector_renamed
from eigentrim.client.bridge import from_thread
from eigentrim.client.writes import Touched
from eigentrim.errors import UntranslatableError
from eigentrim.ids import PointId, as_id, key_of
from eigentrim.migration.sync import sync
from eigentrim.stores.batch import ShardKey, Slice
from eigentrim.stores.qdrant.connection import Connection, borrow
from eigentrim.stores.qdrant.destination import QdrantDestination
from eigentrim.stores.qdrant.source import QdrantSource
from eigentrim.stores.qdrant.target import QdrantTarget

_PATIENCE = 15.0
_SAME_POINT = 5e-3
_ROUNDED = 5e-4


class Mirror:
    """The source is reached through its marker alias, so that finalising fences stale writers."""

    def __init__(self, source: QdrantSource, target: QdrantTarget) -> None:
        self.source, self.target = source, target

    def originals(self, vectors: Floats, ids: list[Any]) -> dict[str, Floats]:
        """A vector read from the target must never replace the source's original."""
        layout = self.target.layout
        transform = layout.transform
        transform.check(vectors, ids)
        marked = transform.is_restored(vectors)
        rows = np.flatnonzero(marked | (layout.full is not None))
        held: dict[str, Floats] = {}
        for batch in self.source.fetch([self._stored_id(ids[row]) for row in rows]):
            held.update(zip(map(key_of, batch.ids), batch.vectors, strict=True))
        vectors = vectors.copy()
        for row in rows:
            original = held.get(key_of(self._stored_id(ids[row])), np.zeros_like(vectors[row]))
            pair = np.stack([vectors[row], original])
            if marked[row]:
                pair, tolerance = transform.documents(pair), _SAME_POINT
            else:  # it may be the float16 copy, read back
                pair, tolerance = unit(pair) if transform.metric == "cosine" else pair, _ROUNDED
            if lengths(pair[:1] - pair[1:])[0] <= tolerance * lengths(pair)[0]:
                vectors[row] = original
            elif marked[row]:
                raise UntranslatableError(
                    f"the vector for id {ids[row]!r} was read from the compressed collection and "
                    "is not that point's own, so it cannot be written to the source; embed it again"
                )
        return {layout.vector: vectors}

    def require_followable(self, changes: Iterable[Touched]) -> None:
        """Strict mode may allow a filter in a write, yet refuse the scroll that follows it."""
        if self.target.layout.strict:
            for change in changes:
                next(self._matching(change.where, None), None)

    def _matching(self, where: models.Filter | None, key: ShardKey) -> Iterator[PointId]:
        if where is not None:
            where = with_vector_renamed(where, self.target.layout.renamed)
            for page, _ in self.target.points.pages(Slice(shard_key=key), False, False, where):
                yield from (point.id for point in page)

    def follow(self, changes: Iterable[Touched]) -> None:
        by_key: dict[ShardKey, dict[PointId, None]] = defaultdict(dict)
        for ids, where, selector in changes:
            for key in self._keys(selector):
                by_key[key].update(dict.fromkeys(map(self._stored_id, ids)))
                # The target has not changed yet, so the filter still finds there what it matched.
                by_key[key].update(dict.fromkeys(self._matching(where, key)))
        for key, found in by_key.items():
            sync(self.source, self.target, list(found), key)

    def _stored_id(self, given: Any) -> PointId:
        if isinstance(given, str) and given.startswith(("urn:uuid:", "{")):
            given = given.removeprefix("urn:uuid:").strip("{}")
        return self.target.stored_id(as_id(given))

    def _keys(self, selector: Any) -> list[ShardKey]:
        if isinstance(selector, int | str | list):
            return selector if isinstance(selector, list) else [selector]
        if hasattr(selector, "fallback"):
            return [
                k for k in (selector.target, selector.fallback) if k in self.target.shard_keys()
            ]
        return list(self.target.shard_keys())


class Mirrors:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._open: dict[str, Mirror] = {}

    @cached_property
    def connection(self) -> Connection:
        provider = self._client.init_options.get("auth_token_provider")
        connection = borrow(self._client, auth_token_provider=from_thread(provider))
        connection.patience = _PATIENCE
        return connection

    def of(self, markers: dict[str, str]) -> list[Mirror]:
        """A marker whose target has been deleted is ignored."""
        found = []
        for name, marker in markers.items():
            mirror = self._open.get(name)
            if mirror is None and (target := QdrantDestination(self.connection, name).open()):
                source = QdrantSource(self.connection, marker, target.layout.vector)
                mirror = self._open[name] = Mirror(source, target)
            found += [mirror] if mirror else []
        return found

    def forget(self) -> None:
        self._open = {}

    def close(self) -> None:
        if "connection" in vars(self):
            self.connection.close()
