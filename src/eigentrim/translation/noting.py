"""Noting, for `drift`, the documents that a front has written."""

from eigentrim.arrays import Floats
from eigentrim.stores.qdrant.arrivals import Noter
from eigentrim.stores.qdrant.layout import Layout
from eigentrim.translation.upstream import Upstream

Written = list[tuple[Layout, Floats]]
"""Full-size vectors, each lot with the layout that compressed it."""


class Noting:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._noters: dict[tuple[str, int], tuple[Layout, Noter]] = {}

    def add(self, collection: str, written: Written) -> None:
        for layout, vectors in written:
            known = self._noters.get(key := (collection, layout.place))
            if known is None or known[0].stored != layout.stored:
                known = self._noters[key] = layout, Noter()
            known[1].add(self._upstream, collection, layout, vectors)

    def flush(self) -> None:
        for (collection, _), (layout, noter) in list(self._noters.items()):
            noter.flush(self._upstream, collection, layout)
