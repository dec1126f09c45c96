"""Queries that are themselves in the collection must not find themselves."""

from collections.abc import Sequence

import numpy as np

from eigentrim.arrays import lengths
from eigentrim.ids import PointId, key_of
from eigentrim.labels import LabeledQueries
from eigentrim.scores import Metric

SPARE = 5
"""Extra hits to ask for, so that a ranking is still deep enough without its self-matches."""
_SAME = 1e-3


def self_matches(
    queries: LabeledQueries,
    rankings: Sequence[Sequence[PointId]],
    scores: Sequence[Sequence[float]] | None,
    metric: Metric,
) -> list[set[str]]:
    """The keys of each query's own points, unless they are judged relevant to it.

    A point is the query's own if it has the same vector (told from uncompressed `scores`), or
    has the same id and ranks first. The id alone is not enough: numberings often overlap.
    """
    squares, found = lengths(queries.vectors) ** 2, []
    for row, (query, ranking) in enumerate(zip(queries.ids, rankings, strict=True)):
        key, own = key_of(query), set()
        if queries.has_ids and len(ranking) and key_of(ranking[0]) == key:
            own.add(key)
        if scores is not None and len(ranking):
            values = np.asarray(scores[row][: min(len(ranking), 10 + SPARE)])
            perfect = {"cosine": 1, "dot": squares[row], "euclid": 0}[metric]
            gaps = np.abs(values - perfect) ** (2 if metric == "euclid" else 1)
            own.update(
                key_of(ranking[at]) for at in np.flatnonzero(gaps <= _SAME * gaps.max()).tolist()
            )
        found.append(own - queries.qrels.get(key, {}).keys())
    return found
