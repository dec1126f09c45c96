"""Documents, queries to tune on, queries to report on, and a way to score rankings of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eigentrim import LabeledQueries
from eigentrim.arrays import unit
from eigentrim.evaluation import exact, metrics

_BLOCK = 50_000
_UNLABELLED = 1000


class Split(NamedTuple):
    queries: np.ndarray
    score: Callable[[np.ndarray], float]


class Task(NamedTuple):
    name: str
    measure: str
    documents: np.ndarray
    labels: LabeledQueries | None
    """The training queries, with rows for ids."""
    train: Split
    test: Split
    sizes: tuple = ((32, 96), (16, 32, 48))
    """Bytes to plan for beside the default, without queries and with labels."""


def labelled(data):
    row_of = {name: str(row) for row, name in enumerate(data.ids)}

    def by_row(queries):
        return {q: {row_of[d]: g for d, g in queries.qrels[q].items()} for q in queries.ids}

    def split(queries):
        grades = list(by_row(queries).values())
        return Split(
            queries.vectors,
            lambda rows: (
                100 * metrics.ndcg([list(map(str, found)) for found in rows], grades).mean()
            ),
        )

    labels = LabeledQueries(data.train.vectors, by_row(data.train), data.train.ids)
    return Task(data.name, "nDCG@10", data.documents, labels, split(data.train), split(data.test))


def blended(data, count):
    """Each document is a real one plus 0.7 of another, both drawn at random. Queries are real."""
    rng, documents = np.random.default_rng(0), np.empty((count, data.dim), np.float32)
    for block in np.split(documents, range(_BLOCK, count, _BLOCK)):
        main, other = data.documents[rng.integers(len(data.documents), size=(2, len(block)))]
        block[:] = unit(main + 0.7 * other)

    def split(queries):
        top = exact.TopK(queries, 10, "dot")
        top.add(documents)
        true = top.result()[0][:, :, None]
        return Split(queries, lambda rows: 100 * (true == np.asarray(rows)[:, None]).any(2).mean())

    train, test = (split(queries.vectors[:_UNLABELLED]) for queries in (data.train, data.test))
    return Task(f"{data.name}-blends", "recall@10", documents, None, train, test, ((96,),))
