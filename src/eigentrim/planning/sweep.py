"""The papers' table: methods by k, under exact search of the whole collection."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any, NamedTuple, Unpack

import numpy as np

from eigentrim.arrays import Floats, Ints
from eigentrim.errors import InputError
from eigentrim.evaluation import metrics
from eigentrim.evaluation.exact import TopK
from eigentrim.evaluation.self_matches import HEAD
from eigentrim.evaluation.significance import FEWEST_QUERIES, p_value
from eigentrim.executors import Threads
from eigentrim.fitting.fit import prepare
from eigentrim.fitting.folds import deal, twin_groups
from eigentrim.fitting.memory import within_memory
from eigentrim.fitting.recipes import Fitter, NoSupport
from eigentrim.fitting.request import Request
from eigentrim.fitting.workload import Workload, gather
from eigentrim.ids import PointId, key_of
from eigentrim.labels import LabeledQueries
from eigentrim.planning.sweep_methods import Method, usual_methods
from eigentrim.planning.sweep_table import Cell, Sweep
from eigentrim.progress import Progress, silent
from eigentrim.stores.binding import bound
from eigentrim.stores.locations import Reading, open_source
from eigentrim.transform import Transform

SEEDS = (1999, 5, 2026)
"""The papers'."""
_FOLDS = 5
_FITS_A_PASS = 12
_MEASURES: dict[str, Callable[..., Floats]] = {
    "ndcg@10": metrics.ndcg,
    "mrr@10": metrics.mrr,
    "recall@10": partial(metrics.recall, depth=metrics.DEPTH),
}


class _Fit(NamedTuple):
    method: str
    request: Request
    seed: int | None
    """None if it does not matter."""
    tested: Ints
    transform: Transform


@within_memory()
def sweep(
    source: Any,
    k: int | Iterable[int],
    *,
    queries: Any,
    method: str | Iterable[str] = (),
    train: Any = None,
    seed: int | Iterable[int] = SEEDS,
    against: str | None = None,
    measure: str | None = None,
    tail: float = 0.1,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Sweep:
    """Score each method at each k on `queries`, with paired tests.

    A method that learns from queries is never scored on them. A seed draws the 80% of `train` that
    it learns from or, without `train`, deals `queries` into five folds.
    """
    sizes, names, seeds = sorted(_listed(k), reverse=True), _listed(method), _listed(seed)
    if not sizes or not seeds or queries is None:
        raise InputError("a sweep needs queries, at least one --k and at least one --seed")
    with closing(open_source(source, **reading)) as opened:
        given, training = bound(queries, opened), bound(train, opened)
        assert given is not None
        measure = _measure(measure, given)
        requests = [Request.of(given, k=size, tail=tail, seed=s) for size in sizes for s in seeds]

        def named(names: list[str]) -> list[Method]:
            return [Method.named(n, size, tail, training or given) for size in sizes for n in names]

        named([*names, *filter(None, [against])])  # a bad name is refused before any work
        request = requests[0].model_copy(update={"seed": 0})
        fitter = prepare(opened, request, given, True, Threads(), progress)
        sample = fitter.sample
        scored = fitter.workload or _gathered(fitter, given, progress)
        learned = _gathered(fitter, training, progress) if training else None
        names = names or usual_methods(sample.unit, opened.metric, (learned or scored).labelled)
        against = against or ("spectemp" if "spectemp" in names else names[0])
        names = _listed([*names, against])
        methods, run = named(names), _Run(scored, measure)
        for fits in batched(run.fits(methods, learned, seeds, tail), _FITS_A_PASS, strict=False):
            run.score(fits)
            progress("Sweeping", run.done, 0)
    cells = {(m.name, m.k): run.cell(m, methods, against) for m in methods}
    return Sweep(
        measure=measure,
        documents=opened.count,
        input_dim=opened.dim,
        queries=len(scored.queries),
        training_queries=len(learned.queries) if learned else None,
        seeds=tuple(seeds),
        against=against,
        uncompressed=float(run.uncompressed.mean()),
        cells=tuple(cells[name, size] for name in names for size in sizes),
    )


def _listed(given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(dict.fromkeys(given if several else [given]))


def _measure(asked: str | None, queries: LabeledQueries) -> str:
    known = list(_MEASURES) if queries.qrels else ["agreement"]
    if asked is not None and asked.lower() not in known:
        labels = "with" if queries.qrels else "without"
        raise InputError(f"no measure {asked!r} {labels} --qrels; choose from {', '.join(known)}")
    return known[0] if asked is None else asked.lower()


def _gathered(fitter: Fitter, queries: LabeledQueries, progress: Progress) -> Workload:
    queries.require_dim(fitter.sample.source.dim)
    if (workload := gather(fitter.sample, queries, progress)).stand_ins:
        raise InputError(f"a sweep needs labels, or {FEWEST_QUERIES} different queries or more")
    return workload


def _part(workload: Workload, rows: Ints) -> Workload:
    return replace(
        workload,
        names=[workload.names[row] for row in rows],
        queries=workload.queries[rows],
        grades=[workload.grades[row] for row in rows],
        own=[workload.own[row] for row in rows],
        ranked=workload.ranked[rows],
    )


def _splits(
    scored: Workload, learned: Workload | None, seeds: Sequence[int]
) -> Iterator[tuple[int, Workload, Ints]]:
    """For each seed, what to learn from, with the queries that are then scored."""
    everyone = np.arange(len(scored.queries))
    if learned is not None:
        count = len(learned.queries)
        for seed in seeds:
            share = np.random.default_rng(seed).permutation(count)[: max(1, count * 4 // 5)]
            yield seed, _part(learned, np.sort(share)), everyone
        return
    groups = twin_groups(scored)
    if not groups.any():
        raise InputError(
            "the queries are all alike, so none can be held out from a method that learns from "
            "them; give --train-queries, or name other methods with --method"
        )
    for seed in seeds:
        for fold in deal(groups, everyone, _FOLDS, seed):
            yield seed, _part(scored, np.setdiff1d(everyone, fold)), fold


class _Run:
    def __init__(self, scored: Workload, measure: str) -> None:
        self._scored, self._measure, self.done = scored, measure, 0
        self._everyone = np.arange(len(scored.queries))
        self.uncompressed = self._measured(scored.originals, self._everyone)
        self._scores = defaultdict[tuple[str, Request], dict[int | None, Floats]](dict)
        self._shapes = defaultdict[tuple[str, Request], list[tuple[int, float | None]]](list)
        self._failed: dict[tuple[str, Request], str] = {}

    def fits(
        self, methods: list[Method], learned: Workload | None, seeds: list[int], tail: float
    ) -> Iterator[_Fit]:
        sample, fixed = self._scored.sample, [m for m in methods if not m.learns]
        plain = Fitter(sample, None, None, tail, 0)
        yield from self._fits([m for m in fixed if m.name != "random"], plain, None, self._everyone)
        for seed in seeds:
            drawn = Fitter(sample, None, None, tail, seed)
            yield from self._fits(
                [m for m in fixed if m.name == "random"], drawn, seed, self._everyone
            )
        learners = [m for m in methods if m.learns]
        for seed, part, tested in _splits(self._scored, learned, seeds) if learners else ():
            fitter = Fitter(sample, part, part.queries, tail, seed)
            yield from self._fits(learners, fitter, seed, tested)

    def _fits(
        self, methods: list[Method], fitter: Fitter, seed: int | None, tested: Ints
    ) -> Iterator[_Fit]:
        for method in methods:
            for request in method.requests:
                try:
                    yield _Fit(method.name, request, seed, tested, method.fit(request, fitter))
                except NoSupport as error:
                    self._failed[method.name, request] = str(error)

    def score(self, fits: Sequence[_Fit]) -> None:
        """One pass over the collection serves them all."""
        queries = self._scored.queries
        tops = [
            TopK(fit.transform.queries(queries[fit.tested]), HEAD, fit.transform.stored_metric)
            for fit in fits
        ]
        for ids, vectors in self._scored.blocks(True):
            for fit, top in zip(fits, tops, strict=True):
                top.add(fit.transform.documents(vectors, ids), ids)
        for fit, top in zip(fits, tops, strict=True):
            key = fit.method, fit.request
            scores = self._scores[key].setdefault(fit.seed, np.zeros(len(queries)))
            scores[fit.tested] = self._measured(top.ids(), fit.tested)
            self._shapes[key].append((fit.transform.k, fit.transform.gamma))
        self.done += len(fits)

    def _measured(self, rankings: Sequence[Sequence[PointId]], tested: Ints) -> Floats:
        scored = self._scored
        if not scored.labelled:
            return scored.score(rankings, tested)
        keys = [
            [key for key in map(key_of, ranking[:HEAD]) if key not in scored.own[query]]
            for query, ranking in zip(tested, rankings, strict=True)
        ]
        return _MEASURES[self._measure](keys, [scored.grades[query] for query in tested])

    def _best(self, method: Method) -> tuple[Request, Floats] | None:
        """With its scores, (seeds, queries)."""
        found = [
            (request, np.array(list(self._scores[method.name, request].values())))
            for request in method.requests
            if (method.name, request) not in self._failed
        ]
        return max(found, key=lambda pair: pair[1].mean(), default=None)

    def cell(self, method: Method, methods: list[Method], against: str) -> Cell:
        name, k = method.name, method.k
        if (best := self._best(method)) is None:
            return Cell(method=name, k=k, note=self._failed[name, method.requests[0]])
        request, table = best
        rival = self._best(next(m for m in methods if (m.name, m.k) == (against, k)))
        scores, by_seed, whole = table.mean(axis=0), table.mean(axis=1), self.uncompressed
        widths, gammas = zip(*self._shapes[name, request], strict=True)
        return Cell(
            method=name,
            k=k,
            score=float(scores.mean()),
            sd=float(by_seed.std(ddof=1)) if len(table) > 1 else None,
            by_seed=() if None in self._scores[name, request] else by_seed.tolist(),
            kept=float(scores.mean() / whole.mean()) if whole.any() else None,
            gamma=gammas[0] if len(set(gammas)) == 1 else None,
            stored=np.mean(widths),
            p_against=p_value(scores, rival[1].mean(axis=0)) if rival and name != against else None,
            p_uncompressed=p_value(scores, whole),
            note="γ is chosen on the scored queries: a ceiling" * (len(method.requests) > 1),
        )
