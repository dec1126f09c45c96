"""The searches that quality is measured from: exact ones, and those that an application makes."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from eigentrim.arrays import Floats, finite_lengths
from eigentrim.errors import warn
from eigentrim.evaluation.exact import TopK, all_scores
from eigentrim.evaluation.metrics import DEPTH, Run
from eigentrim.evaluation.self_matches import HEAD, SPARE, perfect, self_matches
from eigentrim.ids import PointId, key_of
from eigentrim.labels import LabeledQueries
from eigentrim.progress import Progress, silent
from eigentrim.recording import Asked
from eigentrim.scores import Metric
from eigentrim.stores.protocols.copying import Target
from eigentrim.stores.protocols.searching import Hit
from eigentrim.stores.protocols.sources import Compressed, Searchable, Source, scan_all
from eigentrim.transform import Transform

_AT_ONCE = 256
_POINTS_AT_ONCE = 256


class Asker(NamedTuple):
    """Asks an index for no more hits than are judged: a longer list would be searched harder.

    A recorded query is sent as it was recorded, and any other for ten hits, within `where`.
    """

    search: Callable[[Floats, Asked], list[list[Hit]]]
    most_hits: int | None
    where: Any = None
    progress: Progress = silent
    at_once: int = _AT_ONCE

    def top(self, queries: LabeledQueries, spare: Sequence[int] = (), depth: int = DEPTH) -> Run:
        """`spare` more hits for each query make up for its self-matches."""
        ids: list[list[PointId]] = [[] for _ in queries.ids]
        scores: list[list[float]] = [[] for _ in queries.ids]
        alike: dict[str, tuple[Asked, list[int]]] = {}
        for row, asked in enumerate(queries.requests or [Asked(depth, self.where)] * len(queries)):
            limit = asked.limit + (min(spare[row], SPARE) if spare else 0)
            sent = asked._replace(limit=min(limit, self.most_hits or limit))
            alike.setdefault(repr(sent), (sent, []))[1].append(row)
        done = 0
        for asked, rows in alike.values():
            for at in range(0, len(rows), self.at_once):
                part = rows[at : at + self.at_once]
                for row, hits in zip(part, self.search(queries.vectors[part], asked), strict=True):
                    ids[row], scores[row] = [h.id for h in hits], [h.score for h in hits]
                self.progress("Searching", done := done + len(part), len(queries))
        return Run(ids, scores)

    def topped_up(self, queries: LabeledQueries, first: Run, spare: Sequence[int]) -> Run:
        """`first`, with the queries that turned out to have self-matches asked again."""
        ids, scores = list(first.ids), list(first.scores)
        rows = [row for row, more in enumerate(spare) if more]
        again = self.top(queries.take(rows), [spare[row] for row in rows])
        for at, row in enumerate(rows):
            ids[row], scores[row] = again.ids[at], again.scores[at]
        return Run(ids, scores)


def asker_of(target: Target, where: Any = None, progress: Progress = silent) -> Asker:
    if server := target.server:
        return Asker(server.search_as, server.most_hits(), where, progress)
    return Asker(lambda rows, a: target.search(rows, a.limit, a.filter), None, where, progress)


def plain(queries: LabeledQueries) -> LabeledQueries:
    """For beside an exact search, which knows nothing of limits, filters and parameters."""
    if not queries.requests:
        return queries
    warn("the source has no index to send recorded requests to, so they count as plain top tens")
    bare = copy(queries)
    bare.requests = None
    return bare


def own_points(queries: LabeledQueries, original: Run, metric: Metric) -> list[set[str]]:
    return self_matches(queries, original.ids, perfect(queries, original.scores, metric))


def live(source: Searchable, queries: LabeledQueries, where: Any = None) -> Run:
    """From the source's own index, which is what applications get today."""
    scans = isinstance(source, Compressed)  # once for each request, however many queries it has
    asker = Asker(source.nearest, source.most_hits, where, at_once=1 << 15 if scans else _AT_ONCE)
    first = asker.top(queries)
    spare = [len(own) for own in own_points(queries, first, source.metric)]
    return asker.topped_up(queries, first, spare)


def exact(source: Source, queries: LabeledQueries, progress: Progress, depth: int = HEAD) -> Run:
    top = TopK(queries.vectors, depth, source.metric)
    return _scanned(source, top, lambda vectors, _: vectors, progress)


def projected(
    source: Source, transform: Transform, queries: LabeledQueries, progress: Progress
) -> Run:
    """What exact search of the compressed vectors finds, with no codes and no index."""
    top = TopK(transform.queries(queries.vectors), HEAD, transform.stored_metric)
    return _scanned(source, top, transform.documents, progress)


def reranked(target: Target, queries: LabeledQueries, *runs: Run) -> Run:
    """The hits of all these runs, in the order that the target's stored vectors give them.

    An index that missed nothing would have found the first of them.
    """
    transform, stored = target.transform, dict[str, Floats]()
    wanted = list({key_of(i): i for run in runs for hits in run.ids for i in hits}.values())
    for at in range(0, len(wanted), _POINTS_AT_ONCE):
        batch = target.retrieve(wanted[at : at + _POINTS_AT_ONCE]).with_vectors()
        stored.update(zip(map(key_of, batch.ids), transform.documents(batch.vectors), strict=True))
    ids, scores, metric = [], [], transform.stored_metric
    for row, query in enumerate(transform.queries(queries.vectors)):
        held = {key: i for run in runs for i in run.ids[row] if (key := key_of(i)) in stored}
        hits, rows = list(held.values()), np.array([stored[key] for key in held])
        values = all_scores(query[None], rows, metric)[0] if hits else np.zeros(0)
        order = np.argsort(values if metric == "euclid" else -values, kind="stable")
        ids.append([hits[at] for at in order])
        scores.append(values[order].tolist())
    return Run(ids, scores)


def run_of(top: TopK) -> Run:
    ids, scores = top.ids(), top.result()[1].tolist()
    return Run(ids, [row[: len(found)] for found, row in zip(ids, scores, strict=True)])


def _scanned(
    source: Source,
    top: TopK,
    stored: Callable[[Floats, list[PointId]], Floats],
    progress: Progress,
) -> Run:
    done = 0
    for batch in scan_all(source):
        finite_lengths(batch.vectors, "vector", batch.ids)
        top.add(stored(batch.vectors, batch.ids), batch.ids)
        progress("Searching at full size", done := done + len(batch), source.count)
    return run_of(top)
