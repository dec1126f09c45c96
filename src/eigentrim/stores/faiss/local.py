"""FAISS runs in this process, so the planner can search the very index that would be saved."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from eigentrim.arrays import Floats, Ints
from eigentrim.stores.codecs import Coder
from eigentrim.stores.faiss import costs
from eigentrim.stores.faiss.coder import FaissCoder
from eigentrim.stores.faiss.engine import Engine
from eigentrim.stores.protocols.searching import Hit
from eigentrim.transform import Transform


class FaissReplica:
    def __init__(self, coder: Coder, transform: Transform) -> None:
        if not isinstance(coder, FaissCoder):
            raise TypeError("a FAISS index needs a coder that FAISS trained")
        self._engine, self._transform = Engine.new(coder, transform), transform
        self._count, self._nprobe = 0, coder.codec.nprobe

    def add(self, documents: Floats) -> None:
        self._engine.add(self._count + np.arange(len(documents)), documents)
        self._count += len(documents)

    def search(self, queries: Floats, limit: int, nprobe: int | None) -> Ints:
        return self._found(queries, limit, nprobe)[0]

    def answer(self, queries: Floats, limit: int, nprobe: int | None) -> list[Hit]:
        one = len(queries) == 1
        projected, scale = self._transform.project(queries[0] if one else queries)
        rows, native = self._found(np.atleast_2d(projected), limit, nprobe)
        scores = (native if one else scale.to_original(native)).ravel().tolist()
        if one:
            scores = list(map(scale.one_to_original, scores))
        payloads: Iterator[dict[str, object]] = iter(dict, None)
        members = zip(rows.ravel().tolist(), scores, payloads, strict=False)
        return list(map(tuple.__new__, repeat(Hit), members))

    def _found(self, queries: Floats, limit: int, nprobe: int | None) -> tuple[Ints, Floats]:
        if nprobe and nprobe != self._nprobe:
            self._engine.probe(nprobe)
            self._nprobe = nprobe
        return self._engine.search(queries, max(1, min(limit, self._count)))


class LocalFaiss:
    replica = FaissReplica
    cost = staticmethod(costs.cost)
    price = staticmethod(costs.price)
