"""A compressed collection's rankings, measured beside the uncompressed ones."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from eigentrim.arrays import Floats
from eigentrim.evaluation import metrics
from eigentrim.evaluation.duplicates import merged
from eigentrim.evaluation.metrics import Run
from eigentrim.evaluation.significance import Interval, p_value
from eigentrim.ids import key_of
from eigentrim.labels import LabeledQueries

NDCG = "ndcg@10"
_MEASURES: dict[str, Callable[..., Floats]] = {
    NDCG: metrics.ndcg,
    "mrr@10": metrics.mrr,
    "recall@10": partial(metrics.recall, depth=metrics.DEPTH),
}


class Measure(BaseModel):
    model_config = ConfigDict(frozen=True)

    compressed: float
    uncompressed: float | None = None
    p_value: float | None = None
    """Of a two-sided paired t-test."""

    @property
    def kept(self) -> float:
        return self.compressed / self.uncompressed if self.uncompressed else 0.0


class Evaluation(BaseModel):
    model_config = ConfigDict(frozen=True)

    queries: int
    labelled_queries: int
    metrics: dict[str, Measure]
    agreement: float | None
    """The share of the uncompressed top ten that is still found. It is not relevance."""


class Measured(NamedTuple):
    evaluation: Evaluation
    found: Run
    agreements: Floats
    """Of those queries that had neighbours to lose."""
    telling: int
    """How many different answers there were to lose or, without labels, full lists of hits."""
    at_most: float | None
    """The top of the range of the share of nDCG@10 that is kept."""


def compare(
    queries: LabeledQueries,
    own: list[set[str]],
    compressed: Run,
    original: Run | None,
    copies: dict[str, str],
    deep: Run | None = None,
) -> Measured:
    """`own` are the self-matches to leave out. `deep` is the compressed side's top hundred."""

    def keys(run: Run) -> list[list[str]]:
        return [
            [key for key in map(key_of, ranking) if key not in mine]
            for ranking, mine in zip(run.ids, own, strict=True)
        ]

    top, baseline = keys(compressed), original and keys(original)
    judged = {row: g for row, q in enumerate(queries.ids) if (g := queries.qrels.get(key_of(q)))}
    wanted = [(name, measure, top) for name, measure in _MEASURES.items()]
    if deep:
        at_depth = partial(metrics.recall, depth=metrics.RECALL_DEPTH)
        wanted.append((f"recall@{metrics.RECALL_DEPTH}", at_depth, keys(deep)))
    measures, at_most = {}, None
    for name, measure, rankings in wanted if judged else ():
        ours, *theirs = (
            measure([run[r] for r in judged], list(judged.values()))
            for run in (rankings, baseline)
            if run
        )
        measures[name] = Measure(
            compressed=float(ours.mean()),
            uncompressed=float(theirs[0].mean()) if theirs else None,
            p_value=p_value(ours, theirs[0]) if theirs else None,
        )
        if theirs and name == NDCG:
            at_most = Interval.of_ratio(ours, theirs[0]).high
    shares: Floats = np.zeros(0)
    stakes: set[frozenset[str]] = set()
    if baseline:
        kept, sought = (
            [merged(*pair, copies) for pair in zip(run, own, strict=True)]
            for run in (top, baseline)
        )
        depths = [a.limit for a in queries.requests or ()] or [metrics.DEPTH] * len(queries)
        shares = metrics.agreement(kept, sought, depths)
        shares = shares[~np.isnan(shares)]
        if judged:
            stakes = {frozenset(baseline[r][: metrics.DEPTH]) & {*g} for r, g in judged.items()}
        else:  # a short list holds all that passed the filter, so any index finds it
            stakes = {frozenset(s[:n]) for s, n in zip(sought, depths, strict=True) if len(s) >= n}
    evaluation = Evaluation(
        queries=len(queries),
        labelled_queries=len(judged),
        metrics=measures,
        agreement=float(shares.mean()) if len(shares) else None,
    )
    return Measured(evaluation, compressed, shares, sum(map(bool, stakes)), at_most)
