"""Per-query retrieval metrics, defined as trec_eval defines them (linear gain)."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from eigentrim.arrays import Floats

DEPTH = 10
RECALL_DEPTH = 100

K = TypeVar("K", bound=Hashable)

_DISCOUNTS: list[float] = (1 / np.log2(np.arange(2, DEPTH + 2))).tolist()


def ndcg(rankings: Sequence[Sequence[K]], grades: Sequence[Mapping[K, float]]) -> Floats:
    def discounted(gains: Sequence[float]) -> float:
        return sum(gain * discount for gain, discount in zip(gains, _DISCOUNTS, strict=False))

    return np.array(
        [
            discounted([judged.get(key, 0) for key in ranking[:DEPTH]])
            / discounted(sorted(judged.values(), reverse=True))
            for ranking, judged in zip(rankings, grades, strict=True)
        ]
    )


def mrr(rankings: Sequence[Sequence[K]], grades: Sequence[Mapping[K, float]]) -> Floats:
    return np.array(
        [
            next((1 / rank for rank, key in enumerate(ranking[:DEPTH], 1) if key in judged), 0.0)
            for ranking, judged in zip(rankings, grades, strict=True)
        ]
    )


def recall(
    rankings: Sequence[Sequence[K]], grades: Sequence[Mapping[K, float]], depth: int
) -> Floats:
    return np.array(
        [
            sum(key in judged for key in ranking[:depth]) / len(judged)
            for ranking, judged in zip(rankings, grades, strict=True)
        ]
    )


def agreement(rankings: Sequence[Sequence[K]], originals: Sequence[Sequence[K]]) -> Floats:
    """The share of the original top ten that is still in the top ten. It is not relevance.

    Keys may repeat: duplicates of one vector tie, so any of them stands for any other.
    """
    pairs = zip(rankings, originals, strict=True)
    tops = ((Counter(ranking[:DEPTH]), Counter(original[:DEPTH])) for ranking, original in pairs)
    return np.array([(a & b).total() / b.total() if b else 1.0 for a, b in tops])
