"""Stored vectors that stand in for queries, where there are none."""

from collections.abc import Iterator

import numpy as np

from eigentrim.arrays import Floats
from eigentrim.evaluation.duplicates import distinct
from eigentrim.labels import LabeledQueries

_BLENDED = 4
_BLENDS_A_VECTOR = 10


def stand_ins(documents: Floats, most: int) -> Iterator[LabeledQueries]:
    """Distinct documents; then, for a caller to whom those were not `enough`, blends of them.

    A vector that is held many times finds only its copies, which says nothing of an index.
    """
    rows = distinct(documents[documents.any(axis=1)], most)
    if len(rows):
        yield LabeledQueries(rows)
    if len(rows) > 1:
        rng, mean = np.random.default_rng(0), rows.mean(axis=0)
        count = min(most, _BLENDS_A_VECTOR * len(rows))
        terms = (
            rng.standard_normal((count, 1), np.float32) * (rng.choice(rows, count) - mean)
            for _ in range(_BLENDED)
        )
        yield LabeledQueries(mean + sum(terms) / _BLENDED**0.5)


def enough(telling: int, asked: LabeledQueries) -> bool:
    """Whether most of these stand-ins had neighbours other than their own copies."""
    return 2 * telling > len(asked)
