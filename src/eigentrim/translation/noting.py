"""Noting, for `drift`, the documents that a front has written."""

from functools import cache, partial
from typing import Any

from eigentrim.arrays import Floats
from eigentrim.stores.arrivals import Arrivals
from eigentrim.stores.qdrant.failures import Denied, kind_of
from eigentrim.stores.qdrant.layout import Layout
from eigentrim.stores.qdrant.notes import MetadataNotes
from eigentrim.translation.upstream import Upstream

Written = list[tuple[Layout, Floats]]
"""Full-size vectors, each lot with the layout that compressed it."""


class Noting:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._arrivals: dict[tuple[str, str], tuple[Layout, Arrivals]] = {}
        self._denied: set[str] = set()
        """Collections whose metadata this key may not change. It is asked once."""

    def add(self, collection: str, written: Written) -> None:
        for layout, vectors in () if collection in self._denied else written:
            key = collection, layout.stored
            known = self._arrivals.get(key) or self._arrivals.setdefault(key, (layout, Arrivals()))
            known[1].add(known[0].transform, vectors)
            self._save(collection, *known, now=False)

    def flush(self) -> None:
        for (collection, _), known in list(self._arrivals.items()):
            self._save(collection, *known, now=True)

    def _save(self, collection: str, layout: Layout, arrivals: Arrivals, now: bool) -> None:
        read = cache(partial(self._metadata, collection))
        notes = MetadataNotes(layout.notes, read, partial(self._upstream.set_metadata, collection))
        if (error := arrivals.save(notes, layout.transform, now)) and kind_of(error) is Denied:
            self._denied.add(collection)

    def _metadata(self, collection: str) -> dict[str, Any]:
        if (info := self._upstream.compressed(collection)) is None:
            raise LookupError(f"{collection!r} is no longer compressed")
        return info.config.metadata or {}
