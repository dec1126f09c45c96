"""A fitted transform and codec, searched as their store would search them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigentrim.arrays import Floats, Ints
from eigentrim.evaluation import exact
from eigentrim.evaluation.metrics import DEPTH
from eigentrim.evaluation.self_matches import HEAD
from eigentrim.fitting.workload import Workload
from eigentrim.ids import PointId
from eigentrim.stores.codecs import Coder, Local, Replica
from eigentrim.transform import Transform


@dataclass(frozen=True)
class Trial:
    """`whole` searches the entire collection, and not just the documents in memory."""

    workload: Workload
    transform: Transform
    coder: Coder | None
    local: Local | None
    whole: bool

    def scores(self, tested: Ints, nprobe: int | None = None) -> Floats:
        return self.workload.score(self.rankings(tested, nprobe), tested)

    def rankings(self, tested: Ints, nprobe: int | None = None) -> list[list[PointId]]:
        queries, coder = self.transform.queries(self.workload.queries[tested]), self.coder
        if coder and coder.codec.nlist and self.replica:  # only a real index shows what is probed
            replica, ids = self.replica
            return exact.named(replica.search(queries, HEAD, nprobe or coder.codec.nprobe), ids)
        if coder is None:
            top = exact.TopK(queries, HEAD, self.transform.stored_metric)
        else:
            depth = max(HEAD, DEPTH * coder.oversampling)
            top = exact.TopK(coder.asked(queries), depth, coder.metric)
        for ids, documents in self._blocks():
            top.add(documents if coder is None else coder.decoded(documents), ids)
        if coder and coder.oversampling:
            return self._rescored(top.ids(), queries, coder)
        return top.ids()

    @cached_property
    def replica(self) -> tuple[Replica, list[PointId]] | None:
        """The store's own index, and its rows' ids. Without lists, it holds one block."""
        if self.local is None or self.coder is None:
            return None
        replica, held = self.local.replica(self.coder, self.transform), []
        for ids, documents in self._blocks():
            replica.add(documents)
            held += ids
            if held and not self.coder.codec.nlist:
                break
        return replica, held

    def _blocks(self) -> Iterator[tuple[list[PointId], Floats]]:
        for ids, vectors in self.workload.blocks(self.whole):
            documents = self.transform.documents(vectors, ids)
            if self.transform.normalise and not (usable := documents.any(axis=1)).all():
                documents, ids = documents[usable], [ids[row] for row in np.flatnonzero(usable)]
            yield ids, documents

    def _rescored(
        self, rankings: list[list[PointId]], queries: Floats, coder: Coder
    ) -> list[list[PointId]]:
        transform, stored = self.transform, dict[PointId, Floats]()
        for ids, vectors in self.workload.fetch(list(set().union(*rankings))):
            stored.update(zip(ids, coder.kept(transform.documents(vectors)), strict=True))

        def reranked(ranking: list[PointId], query: Floats) -> list[PointId]:
            ranking = [point_id for point_id in ranking if point_id in stored]
            documents = np.array([stored[point_id] for point_id in ranking])
            scores = exact.all_scores(query[None], documents, transform.stored_metric)[0]
            order = np.argsort(scores if transform.metric == "euclid" else -scores)
            return [ranking[at] for at in order]

        return list(map(reranked, rankings, queries, strict=True))
