"""A compressed collection's rankings, measured beside the uncompressed ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import BaseModel, ConfigDict

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.evaluation import metrics
from eigentrim.evaluation.self_matches import self_matches
from eigentrim.evaluation.significance import p_value
from eigentrim.ids import PointId, key_of
from eigentrim.labels import LabeledQueries
from eigentrim.scores import Metric

NDCG = "ndcg@10"
_MEASURES: dict[str, Callable[..., Floats]] = {
    NDCG: metrics.ndcg,
    "mrr@10": metrics.mrr,
    "recall@10": partial(metrics.recall, depth=metrics.DEPTH),
    "recall@100": partial(metrics.recall, depth=metrics.RECALL_DEPTH),
}


@dataclass(frozen=True)
class Run:
    ids: Sequence[Sequence[PointId]]
    scores: Sequence[Sequence[float]]


class Measure(BaseModel):
    model_config = ConfigDict(frozen=True)

    compressed: float
    uncompressed: float | None = None
    p_value: float | None = None
    """Of a two-sided paired t-test."""

    @property
    def kept(self) -> float:
        return self.compressed / self.uncompressed if self.uncompressed else 1.0


class Evaluation(BaseModel):
    model_config = ConfigDict(frozen=True)

    queries: int
    labelled_queries: int
    metrics: dict[str, Measure]
    agreement: float | None
    """The share of the uncompressed top ten that is still found. It is not relevance."""


def compare(
    queries: LabeledQueries, compressed: Run, original: Run | None, metric: Metric
) -> Evaluation:
    if original is None and not queries.qrels:
        raise InputError("give --qrels, or --source to compare with the uncompressed neighbours")
    own = self_matches(
        queries, (original or compressed).ids, original.scores if original else None, metric
    )

    def keys(run: Run) -> list[list[str]]:
        return [
            [key for key in map(key_of, ranking) if key not in mine]
            for ranking, mine in zip(run.ids, own, strict=True)
        ]

    rankings = [keys(run) for run in (compressed, original) if run]
    judged = {row: g for row, q in enumerate(queries.ids) if (g := queries.qrels.get(key_of(q)))}
    measures = {}
    for name, measure in _MEASURES.items() if judged else ():
        ours, *theirs = (
            measure([run[r] for r in judged], list(judged.values())) for run in rankings
        )
        measures[name] = Measure(
            compressed=ours.mean(),
            uncompressed=theirs[0].mean() if theirs else None,
            p_value=p_value(ours, theirs[0]) if theirs else None,
        )
    return Evaluation(
        queries=len(queries),
        labelled_queries=len(judged),
        metrics=measures,
        agreement=metrics.agreement(*rankings).mean() if original else None,
    )
