"""Whether a target searches well enough, on evidence that could show that it does not."""

from collections.abc import Iterator
from copy import copy

import numpy as np
from pydantic import BaseModel, ConfigDict

from eigentrim.errors import warn
from eigentrim.evaluation.metrics import LEAST_AGREEMENT, Run
from eigentrim.evaluation.quality import NDCG, Evaluation, Measured
from eigentrim.evaluation.significance import FEWEST_QUERIES, FRESH_QUERIES
from eigentrim.evaluation.soundness import sound
from eigentrim.evaluation.stand_ins import enough, stand_ins
from eigentrim.ids import key_of
from eigentrim.labels import LabeledQueries
from eigentrim.migration import searches
from eigentrim.migration.measuring import beside, learned, measure, require_usable
from eigentrim.migration.pair import Work
from eigentrim.migration.tenants import Census, upper_bound
from eigentrim.stores.protocols.sources import Searchable, sample_all

QUALITY_FLOOR = 0.95
_GOOD_AGREEMENT = 0.75
_SEARCH_LOSS = 0.02
"""A plan's promise covers the codes. This much more may go in the graph or the probed lists."""
_FAIR_SHARE = 0.85
_FEWEST_ANSWERED = 10
_DRAWN = (4 * FRESH_QUERIES, 32 * FRESH_QUERIES)
_FILTERED_SHARE = 0.5
_FEW_QUERIES = 100


class Tenant(BaseModel):
    model_config = ConfigDict(frozen=True)

    filter: str
    agreement: float
    at_most: float
    """The top of the agreement's 95% range."""
    floor: float


class Quality(BaseModel):
    model_config = ConfigDict(frozen=True)

    evaluation: Evaluation
    measure: str
    kept: float
    floor: float
    at_most: float | None = None
    """With labels: the most that other queries of their kind are likely to keep."""
    reachable: float | None = None
    """With no promise: the agreement of the stored vectors, if the index missed none of them."""
    left_out: int = 0
    """Queries that were given, but that the transform had learned from."""
    filter: str | None = None
    filtered_agreement: float | None = None
    worst_tenant: Tenant | None = None

    def failures(self) -> list[str]:
        found = []
        if self.kept < self.floor:
            what = "nDCG@10" if self.measure == NDCG else "top-ten neighbours (agreement)"
            found.append(
                f"the target keeps {self.kept:.3f} of the source's {what}, "
                f"under the floor of {self.floor:g} (--keep){self._cause()}"
            )
        # A filter changes which neighbours are sought, so only a collapse counts as a fault.
        expected = _FILTERED_SHARE * min(self.evaluation.agreement or 0, self.floor)
        if self.filtered_agreement is not None and self.filtered_agreement < expected:
            found.append(
                f"under the filter {self.filter}, agreement falls to {self.filtered_agreement:.3f}"
            )
        if (tenant := self.worst_tenant) and tenant.at_most < tenant.floor:
            found.append(
                f"the points with {tenant.filter} keep {tenant.agreement:.3f} of their top-ten "
                f"neighbours, under their floor of {tenant.floor:g}; keep more dimensions or "
                "bytes, or lower --keep"
            )
        return found

    def _cause(self) -> str:
        judged = self.evaluation.labelled_queries
        if self.at_most is not None and self.at_most >= self.floor and judged < FRESH_QUERIES:
            return (
                f"; over {judged} labelled queries that may be chance, so bring more, or keep "
                "more dimensions or bytes"
            )
        if self.reachable is not None and self.kept < _FAIR_SHARE * self.reachable:
            return (
                f"; its stored vectors could keep {self.reachable:.3f}, so its index misses them: "
                "probe more lists, or choose a finer codec"
            )
        return ""


def judge(work: Work, queries: LabeledQueries | None, keep: float | None) -> Quality | None:
    """None if the source has nothing to search for."""
    source, target = work.pair.source, work.pair.target
    if queries is not None:
        require_usable(queries, target)
    if target.server:
        work.progress("Waiting for the index", 0, 0)
        target.server.await_index()
    work.progress("Measuring search quality", 0, 0)
    trial = _Trial(work, Census(source, target))
    if trial.within and not (queries and queries.requests):
        warn(f"strict mode limits searches, so quality is agreement within {trial.within}")
    fresh, quality = queries, None
    if queries is not None and (seen := learned(target.transform, queries)).any():
        fresh = queries.take(np.flatnonzero(~seen).tolist())
    left_out = len(queries or ()) - len(fresh or ())
    if left_out and fresh is not None and _judged(fresh) < FEWEST_QUERIES:
        fresh = None
    by_labels = bool(queries and queries.qrels)
    if queries and by_labels and not trial.within:
        quality = trial.by_labels(queries, fresh, keep)
    quality = quality or trial.by_agreement(fresh, None if by_labels else keep)
    if quality is None:
        return None
    found = {"left_out": left_out, **trial.filtered(), "worst_tenant": trial.worst(quality, keep)}
    return quality.model_copy(update=found)


def _judged(queries: LabeledQueries) -> int:
    return sum(not queries.qrels or key_of(query) in queries.qrels for query in queries.ids)


def _overruled(thin: Quality | None, second: Quality | None) -> Quality | None:
    """A pass on `thin` evidence stands unless stored vectors, as queries, fail the target."""
    if thin and not (second and second.failures()):
        return thin
    if thin:
        warn(
            "the queries have too few different answers to pass a target, so stored vectors "
            "stood in for queries as well; bring more, and more varied, queries"
        )
    return second


class _Trial:
    """Measures the target in the way that it and its source allow."""

    def __init__(self, work: Work, census: Census) -> None:
        self._source, self._target = work.pair.source, work.pair.target
        self._census, self._progress = census, work.progress
        self._asked: LabeledQueries | None = None
        self._live = self._source if isinstance(self._source, Searchable) else None
        self.within, self._closed = None, False
        if self._live and self._live.needs_filter:
            if self._target.server is None:  # the target is free of the source's limits
                self._live = None
            elif within := census.largest():
                self.within = within
            else:
                self._live, self._closed = None, True
                warn(
                    "strict mode lets this vector rerank but not search, so quality is that of "
                    "exact search over the compressed vectors"
                )

    def by_labels(
        self, given: LabeledQueries, fresh: LabeledQueries | None, keep: float | None
    ) -> Quality | None:
        """Labels that flatter the target, or are very few, can fail it but not pass it."""
        source, asked = self._source, fresh or given
        original = self._original(asked)
        measured = self._measure(sound(asked, original, source.metric, source.count), original)
        quality = Quality(
            evaluation=measured.evaluation,
            measure=NDCG,
            kept=measured.evaluation.metrics[NDCG].kept,
            floor=QUALITY_FLOOR if keep is None else keep,
            at_most=measured.at_most,
        )
        if quality.failures() or (fresh and measured.telling >= _FEWEST_ANSWERED):
            return quality
        if fresh is None:
            warn(
                "the transform learned from these queries, which flatter it, so quality is "
                "neighbour agreement; to judge by nDCG@10, bring labelled queries that are new"
            )
        second = self.by_agreement(None, None, min(1, quality.floor / QUALITY_FLOOR))
        return _overruled(quality if fresh else None, second)

    def by_agreement(
        self, given: LabeledQueries | None, keep: float | None, leniency: float = 1
    ) -> Quality | None:
        """Queries that are very few, or alike, can fail the target but not pass it."""
        first = None
        if given is not None:
            asked = copy(given if self._live else searches.plain(given))
            asked.qrels = {}
            measured = self._measure(asked, original := self._original(asked))
            first = self._held(asked, measured, original, keep, leniency)
            if first and (first.failures() or measured.telling >= FEWEST_QUERIES):
                return first
        second = None
        for asked in self._stand_ins():
            measured = self._measure(asked, original := self._original(asked))
            second = self._held(asked, measured, original, keep, leniency)
            if enough(len(measured.agreements), asked):
                break
        return _overruled(first, second)

    def _held(
        self,
        asked: LabeledQueries,
        measured: Measured,
        original: Run,
        keep: float | None,
        leniency: float,
    ) -> Quality | None:
        """The agreement, beside its floor."""
        if (kept := measured.evaluation.agreement) is None:
            return None
        floor, reachable = self._promised() if keep is None else keep, None
        if floor is None:  # nothing was promised but the codes, so the index must deliver those
            reachable = kept if self._closed else kept + self._missed(asked, measured, original)
            least = LEAST_AGREEMENT * (self._target.transform.fit.agreement_share or 1)
            floor = max(least, _FAIR_SHARE * reachable)
        floor = round(leniency * floor, 3) if keep is None else keep
        if kept < floor and self._live and not (self.within or asked.requests):
            # The source's own index misses neighbours too, which is no fault of the target's.
            exact = self._measure(asked, searches.exact(self._source, asked, self._progress))
            if (better := exact.evaluation.agreement or 0) > kept:
                measured, kept = exact, better
        return Quality(
            evaluation=measured.evaluation,
            measure="agreement",
            kept=kept,
            floor=floor,
            reachable=reachable,
        )

    def _missed(self, asked: LabeledQueries, measured: Measured, original: Run) -> float:
        """The agreement that is lost in the graph, the probes or the choice of candidates."""
        few = asked.take(list(range(min(len(asked), _FEW_QUERIES))))
        found, original = measured.found.first(len(few)), original.first(len(few))
        best = searches.reranked(self._target, few, found, original)
        shares = beside(self._source, few, best, original).agreements
        return float(np.mean(shares - measured.agreements[: len(shares)])) if len(shares) else 0

    def filtered(self) -> dict[str, object]:
        group = self.within or self._census.rarest()
        if not (group and self._live and self._asked):
            return {}
        few = LabeledQueries(self._asked.vectors[:_FEW_QUERIES])
        original = searches.live(self._live, few, group.where)
        measured = measure(self._target, self._source, few, original, group.where)
        return {"filter": str(group), "filtered_agreement": measured.evaluation.agreement}

    def worst(self, quality: Quality, keep: float | None) -> Tenant | None:
        """A tenant is owed a fair share of what the whole gets, or of what was asked if less."""
        if (found := self._census.worst()) is None:
            return None
        owed = self._promised() or _GOOD_AGREEMENT
        owed = min(owed, quality.evaluation.agreement or owed)
        if keep is not None:
            owed = (
                min(owed, keep) if quality.measure != NDCG else owed * min(1, keep / QUALITY_FLOOR)
            )
        group, shares = found
        return Tenant(
            filter=str(group),
            agreement=float(shares.mean()),
            at_most=min(1, upper_bound(shares)),
            floor=round(_FAIR_SHARE * owed, 3),
        )

    def _promised(self) -> float | None:
        promised = self._target.transform.fit.promised_agreement
        return None if promised is None else promised - _SEARCH_LOSS

    def _stand_ins(self) -> Iterator[LabeledQueries]:
        """Queries to try in turn, until some have neighbours other than their own copies."""
        for size in _DRAWN:
            blocks = [batch.vectors for batch in sample_all(self._source, size)]
            if not blocks:
                return
            tries = stand_ins(np.concatenate(blocks), FRESH_QUERIES)
            first = next(tries, None)
            if len(first or ()) == FRESH_QUERIES or size >= self._source.count:
                break
        if first is not None:
            yield first
            yield from tries

    def _original(self, queries: LabeledQueries) -> Run:
        if self._live is None:
            return searches.exact(self._source, queries, self._progress)
        return searches.live(self._live, queries, self.within and self.within.where)

    def _projected(self, queries: LabeledQueries) -> Run:
        return searches.projected(self._source, self._target.transform, queries, self._progress)

    def _measure(self, queries: LabeledQueries, original: Run) -> Measured:
        self._asked = queries
        if self._closed:
            return beside(self._source, queries, self._projected(queries), original)
        where = self.within and self.within.where
        return measure(self._target, self._source, queries, original, where)
