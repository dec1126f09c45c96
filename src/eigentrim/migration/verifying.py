"""Checking that a target is its source, compressed, and that it searches well enough."""

from pydantic import BaseModel, ConfigDict, computed_field

from eigentrim.errors import InputError, some, warn
from eigentrim.evaluation.quality import NDCG, Evaluation
from eigentrim.labels import LabeledQueries
from eigentrim.migration.comparing import Comparison, lasting
from eigentrim.migration.measuring import evaluate, evaluate_live, stand_ins
from eigentrim.migration.pair import Work
from eigentrim.stores.batch import Difference
from eigentrim.stores.protocols.sources import Searchable

QUALITY_FLOOR = 0.95
AGREEMENT_FLOOR = 0.5
_FILTERED_SHARE = 0.5
_FILTERED_QUERIES = 100
_KINDS = {
    "missing": "missing from the target",
    "extra": "extra in the target",
    "payload": "with another payload",
    "vector": "with another vector",
}


class Quality(BaseModel):
    model_config = ConfigDict(frozen=True)

    evaluation: Evaluation
    measure: str
    kept: float
    floor: float
    filter: str | None = None
    filtered_agreement: float | None = None

    def failures(self) -> list[str]:
        found = []
        if self.kept < self.floor:
            what = "nDCG@10" if self.measure == NDCG else "top-ten neighbours (agreement)"
            found.append(
                f"the target keeps {self.kept:.3f} of the source's {what}, "
                f"under the floor of {self.floor:g} (--keep)"
            )
        # A filter changes which neighbours are sought, so only a collapse counts as a fault.
        expected = _FILTERED_SHARE * min(self.evaluation.agreement or 0, self.floor)
        if self.filtered_agreement is not None and self.filtered_agreement < expected:
            found.append(
                f"under the filter {self.filter}, agreement falls to {self.filtered_agreement:.3f}"
            )
        return found


class Verification(BaseModel):
    model_config = ConfigDict(frozen=True)

    points: int
    counts: dict[str, int]
    differences: tuple[Difference, ...]
    """The first thousand."""
    quality: Quality | None
    failures: tuple[str, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.failures


def verify(work: Work, queries: LabeledQueries | None, keep: float | None) -> Verification:
    """The points are compared last, so that a cut-over can follow on a fresh result."""
    source, target = work.pair.source, work.pair.target
    if keep is not None and not 0 <= keep <= 2:
        raise InputError(f"--keep is a share, such as 0.95, not {keep:g}")
    finished = target.state.phase != "copying"
    quality = _quality(work, queries, keep) if finished else None
    source.settle()
    comparison = lasting(work)
    settings = target.server.setting_differences(source) if target.server else []
    return Verification(
        points=comparison.points,
        counts=dict(comparison.counts),
        differences=tuple(comparison.listed),
        quality=quality,
        failures=(
            *([] if finished else ["the migration has not finished; run it again"]),
            *describe(comparison),
            *(f"setting {difference}" for difference in settings),
            *(quality.failures() if quality else []),
        ),
    )


def describe(comparison: Comparison) -> list[str]:
    return [
        f"{count:,} {'point' if count == 1 else 'points'} {_KINDS[kind]}: "
        + some([difference.id for difference in comparison.listed if difference.kind == kind], 10)
        for kind, count in sorted(comparison.counts.items())
    ]


def _quality(work: Work, queries: LabeledQueries | None, keep: float | None) -> Quality | None:
    source, target = work.pair.source, work.pair.target
    if (queries := queries or stand_ins(source)) is None:
        return None
    if target.server:
        work.progress("Waiting for the index", 0, 0)
        target.server.await_index()
    work.progress("Measuring search quality", 0, 0)
    description = filtered = None
    if isinstance(source, Searchable):
        selection = source.selective_filter() if source.filters == target.filters else None
        if selection:
            few = LabeledQueries(queries.vectors[:_FILTERED_QUERIES])
            evaluation = evaluate_live(target, source, few, selection.where)
            description, filtered = selection.description, evaluation.agreement
        if selection and selection.required:
            warn(f"strict mode limits searches, so quality is agreement within {description}")
            keep = None if queries.qrels else keep  # it was meant for nDCG@10
        else:
            evaluation = evaluate_live(target, source, queries)
    else:
        evaluation = evaluate(target, source, queries, work.progress)
    ndcg = evaluation.metrics.get(NDCG)
    return Quality(
        evaluation=evaluation,
        measure=NDCG if ndcg else "agreement",
        kept=ndcg.kept if ndcg else evaluation.agreement or 0,
        floor=keep if keep is not None else QUALITY_FLOOR if ndcg else AGREEMENT_FLOOR,
        filter=description,
        filtered_agreement=filtered,
    )
