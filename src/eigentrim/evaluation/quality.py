"""A compressed collection's rankings, measured beside the uncompressed ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import BaseModel, ConfigDict

from eigentrim.arrays import Floats, Mask
from eigentrim.evaluation import metrics
from eigentrim.evaluation.duplicates import merged
from eigentrim.evaluation.self_matches import self_matches
from eigentrim.evaluation.significance import p_value
from eigentrim.ids import PointId, key_of
from eigentrim.labels import LabeledQueries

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
    queries: LabeledQueries,
    compressed: Run,
    original: Run | None,
    same: Mask,
    copies: dict[str, str],
) -> Evaluation:
    """`same` flags the hits that have their query's vector: `original`'s, if there is one."""
    own = self_matches(queries, (original or compressed).ids, same)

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
    alike = ([merged(*pair, copies) for pair in zip(run, own, strict=True)] for run in rankings)
    return Evaluation(
        queries=len(queries),
        labelled_queries=len(judged),
        metrics=measures,
        agreement=metrics.agreement(*alike).mean() if original else None,
    )
