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
"""Extra hits to ask for, so that a ranking is still deep enough without its self-matches."""
_HEAD = DEPTH + SPARE
_SAME = 1e-3


def perfect(queries: LabeledQueries, scores: Sequence[Sequence[float]], metric: Metric) -> Mask:
    """Which of each query's first hits have its very vector, told from uncompressed scores."""
    values = np.array([[*row[:_HEAD], *[np.nan] * (_HEAD - len(row))] for row in scores])
    best = {"cosine": 1, "dot": lengths(queries.vectors)[:, None] ** 2, "euclid": 0}[metric]
    gaps = np.abs(values - np.asarray(best)) ** (2 if metric == "euclid" else 1)
    return gaps <= _SAME * np.where(np.isfinite(gaps), gaps, 0).max(axis=1, keepdims=True)  # type: ignore[no-any-return]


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
