"""Exact nearest neighbours over a stream of blocks."""

from collections.abc import Sequence

import numpy as np

from eigentrim.arrays import Floats, Ints, inverse, lengths, middle, unit
from eigentrim.ids import PointId
from eigentrim.scores import Metric

_TILE = 1 << 21
_QUERY_TILE = 1024


class TopK:
    """Each query's best documents so far. Rows count the documents in the order added."""

    def __init__(self, queries: Floats, limit: int, metric: Metric) -> None:
        self._queries = unit(queries) if metric == "cosine" else queries
        self._metric, self._limit = metric, limit
        self._seen = 0
        self._origin: Floats | None = None
        self._scores = np.full((len(queries), limit), -np.inf, np.float32)
        self._rows = np.full((len(queries), limit), -1, np.int64)
        self._bar = np.full(len(queries), -np.inf, np.float32)
        self._waiting: dict[int, list[tuple[Ints, Ints, Floats]]] = {}
        self._ids: dict[int, PointId] = {}

    def add(self, vectors: Floats, ids: Sequence[PointId] | None = None) -> None:
        if not len(vectors):
            return
        bias = None
        if self._metric == "cosine":
            vectors = vectors * inverse(lengths(vectors))
        elif self._metric == "euclid":
            if self._origin is None:  # far from the origin, |x|² would swamp the distances
                self._origin = middle(vectors)
                self._queries = self._queries - self._origin
            vectors = vectors - self._origin
            bias = lengths(vectors) ** 2 / 2
        entered = np.zeros(len(vectors), bool)
        for first in range(0, len(self._queries), _QUERY_TILE):
            queries = self._queries[first : first + _QUERY_TILE]
            step = _TILE // len(queries)
            for at in range(0, len(vectors), step):
                scores = queries @ vectors[at : at + step].T
                if bias is not None:
                    scores -= bias[at : at + step]
                entered[at + self._offer(first, scores, self._seen + at)] = True
        if ids is not None:
            self._ids.update({self._seen + r: ids[r] for r in np.flatnonzero(entered).tolist()})
            if len(self._ids) > 2 * self._rows.size + len(vectors):
                self._ids = {
                    r: self._ids[r] for r in np.unique(self.result()[0]).tolist() if r >= 0
                }
        self._seen += len(vectors)

    def _offer(self, first: int, scores: Floats, offset: int) -> Ints:
        """Queue the scores that beat a query's worst kept one; soon very few do."""
        bar: Floats = self._bar[first : first + len(scores), None]
        if np.isinf(bar[0]) and scores.shape[1] > self._limit:
            bar = np.nextafter(np.partition(scores, -self._limit)[:, -self._limit, None], -np.inf)
        flat = np.flatnonzero(scores > bar)
        queries, columns = np.divmod(flat, scores.shape[1])
        waiting = self._waiting.setdefault(first, [])
        waiting.append((queries, columns + offset, scores.ravel()[flat]))
        if sum(len(part[0]) for part in waiting) >= len(scores) * self._limit:
            self._merge(first)
        return columns  # type: ignore[no-any-return]

    def _merge(self, first: int) -> None:
        queries, rows, scores = map(np.concatenate, zip(*self._waiting.pop(first), strict=True))
        tile = slice(first, first + _QUERY_TILE)
        counts = np.bincount(queries, minlength=len(self._rows[tile]))
        order = np.argsort(queries.astype(np.uint16), kind="stable")
        queries = queries[order]
        places = self._limit + np.arange(len(queries)) - (np.cumsum(counts) - counts)[queries]
        padding = ((0, 0), (0, int(counts.max())))
        all_scores = np.pad(self._scores[tile], padding, constant_values=-np.inf)
        all_rows = np.pad(self._rows[tile], padding, constant_values=-1)
        all_scores[queries, places], all_rows[queries, places] = scores[order], rows[order]
        best = np.argpartition(all_scores, -self._limit)[:, -self._limit :]
        self._scores[tile] = np.take_along_axis(all_scores, best, axis=1)
        self._rows[tile] = np.take_along_axis(all_rows, best, axis=1)
        self._bar[tile] = self._scores[tile].min(axis=1)

    def result(self) -> tuple[Ints, Floats]:
        """(queries, limit) rows, best first and padded with −1, and their scores in the metric."""
        for first in list(self._waiting):
            self._merge(first)
        order = np.argsort(-self._scores)
        scores = np.take_along_axis(self._scores, order, axis=1)
        if self._metric == "euclid":
            scores = np.sqrt(np.maximum(lengths(self._queries)[:, None] ** 2 - 2 * scores, 0))
        return np.take_along_axis(self._rows, order, axis=1), scores

    def table(self) -> tuple[Ints, Floats, list[PointId]]:
        """`result`, with the rows renumbered as places in a list of the ids that were found."""
        rows, scores = self.result()
        found, places = np.unique(np.append(rows, -1), return_inverse=True)
        return (
            places[:-1].reshape(rows.shape) - 1,
            scores,
            [self._ids[r] for r in found[1:].tolist()],
        )

    def ids(self) -> list[list[PointId]]:
        places, _, ids = self.table()
        return named(places, ids)


def named(places: Ints, ids: Sequence[PointId]) -> list[list[PointId]]:
    return [[ids[place] for place in row if place >= 0] for row in places.tolist()]


def all_scores(queries: Floats, documents: Floats, metric: Metric) -> Floats:
    """(queries, documents). Under cosine the documents must have length 1 already."""
    if metric != "euclid":
        return (unit(queries) if metric == "cosine" else queries) @ documents.T  # type: ignore[no-any-return]
    origin = middle(documents)
    queries, documents = queries - origin, documents - origin
    squares = lengths(queries)[:, None] ** 2 + lengths(documents) ** 2 - 2 * queries @ documents.T
    return np.sqrt(np.maximum(squares, 0))  # type: ignore[no-any-return]
