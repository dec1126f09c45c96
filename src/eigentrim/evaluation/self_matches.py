"""Queries that are themselves in the collection must not find themselves."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from eigentrim.arrays import Mask, lengths
from eigentrim.evaluation.metrics import DEPTH
from eigentrim.ids import PointId, key_of
from eigentrim.labels import LabeledQueries
from eigentrim.scores import Metric

SPARE = 5
"""The most extra hits to ask for, so that a ranking is deep enough without its self-matches."""
HEAD = DEPTH + SPARE
_SAME = 1e-3
_ROUNDING = 4e-6


def perfect(
    queries: LabeledQueries,
    scores: Sequence[Sequence[float]],
    metric: Metric,
    tolerance: float = _SAME,
) -> Mask:
    """Which of each query's first hits have its very vector, told from uncompressed scores.

    `tolerance` is a share of the squared distance to the furthest of those hits.
    """
    values = np.array([[*row[:HEAD], *[np.nan] * (HEAD - len(row))] for row in scores])
    squares = lengths(queries.vectors)[:, None] ** 2
    if metric == "euclid":  # where the origin is arbitrary, and may be far away
        gaps, size = values**2, np.minimum(squares, queries.vectors.var(axis=0).sum())
    else:
        size = squares if metric == "dot" else np.ones_like(squares)
        gaps = np.abs(values - size)
    furthest = np.where(np.isfinite(gaps), gaps, 0).max(axis=1, keepdims=True)
    # Where every hit is a copy, the furthest is no yardstick.
    return gaps <= np.where(furthest <= _ROUNDING * size, 1, tolerance) * furthest


def self_matches(
    queries: LabeledQueries, rankings: Sequence[Sequence[PointId]], same: Mask
) -> list[set[str]]:
    """The keys of each query's own points, unless they are judged relevant to it.

    A point is the query's own if it has the `same` vector, or has the same id and ranks first.
    The id alone is not enough: numberings often overlap.
    """
    found = []
    for query, ranking, flags in zip(queries.ids, rankings, same.tolist(), strict=True):
        key, own = key_of(query), set(map(key_of, compress(ranking, flags)))
        if queries.has_ids and len(ranking) and key_of(ranking[0]) == key:
            own.add(key)
        found.append(own - queries.qrels.get(key, {}).keys())
    return found
