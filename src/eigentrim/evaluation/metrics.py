"""Per-query retrieval metrics, defined as trec_eval defines them (linear gain)."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from eigentrim.arrays import Floats
from eigentrim.ids import PointId

DEPTH = 10
RECALL_DEPTH = 100
LEAST_AGREEMENT = 0.5
"""Only a user who asks for less is given less."""


_DISCOUNTS: list[float] = (1 / np.log2(np.arange(2, DEPTH + 2))).tolist()


@dataclass(frozen=True)
class Run:
    """Each query's hits, best first."""

    ids: Sequence[Sequence[PointId]]
    scores: Sequence[Sequence[float]]

    def first(self, count: int) -> Run:
        return Run(self.ids[:count], self.scores[:count])


def ndcg[K: Hashable](
    rankings: Sequence[Sequence[K]], grades: Sequence[Mapping[K, float]]
) -> Floats:
    return np.array(
        [
            _discounted([judged.get(key, 0) for key in ranking[:DEPTH]]) / _ideal(judged)
            for ranking, judged in zip(rankings, grades, strict=True)
        ]
    )


def random_ndcg[K: Hashable](grades: Sequence[Mapping[K, float]], count: int) -> Floats:
    """What ranking `count` documents at random scores on average."""
    weight = sum(_DISCOUNTS) / count
    return np.array([min(weight * sum(judged.values()) / _ideal(judged), 1.0) for judged in grades])


def _discounted(gains: Sequence[float]) -> float:
    return sum(gain * discount for gain, discount in zip(gains, _DISCOUNTS, strict=False))


def _ideal[K: Hashable](judged: Mapping[K, float]) -> float:
    return _discounted(sorted(judged.values(), reverse=True))


def mrr[K: Hashable](
    rankings: Sequence[Sequence[K]], grades: Sequence[Mapping[K, float]]
) -> Floats:
    return np.array(
        [
            next((1 / rank for rank, key in enumerate(ranking[:DEPTH], 1) if key in judged), 0.0)
            for ranking, judged in zip(rankings, grades, strict=True)
        ]
    )


def recall[K: Hashable](
    rankings: Sequence[Sequence[K]], grades: Sequence[Mapping[K, float]], depth: int
) -> Floats:
    return np.array(
        [
            sum(key in judged for key in ranking[:depth]) / len(judged)
            for ranking, judged in zip(rankings, grades, strict=True)
        ]
    )


def agreement[K: Hashable](
    rankings: Sequence[Sequence[K]],
    originals: Sequence[Sequence[K]],
    depths: Sequence[int] = (),
) -> Floats:
    """The share of the original top ten that is still in the top ten. It is not relevance.

    `depths` put other numbers in place of ten, one for each query.

    Keys may repeat: duplicates of one vector tie, so any of them stands for any other. It is NaN
    for a query that had no neighbours to lose.
    """
    wanted = (
        original[:depth]
        for original, depth in zip(originals, depths or repeat(DEPTH), strict=False)
    )
    pairs = zip(rankings, wanted, strict=True)
    tops = ((Counter(ranking[: len(top)]), Counter(top)) for ranking, top in pairs)
    return np.array([(a & b).total() / b.total() if b else np.nan for a, b in tops])
