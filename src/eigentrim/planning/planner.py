"""From a byte budget or a quality floor to a `Plan`."""

from contextlib import closing
from typing import Any, Unpack

import numpy as np

from eigentrim.arrays import Ints
from eigentrim.errors import warn
from eigentrim.evaluation.quality import NDCG
from eigentrim.executors import Executor, Threads
from eigentrim.fitting.cross_validation import CrossValidation
from eigentrim.fitting.fit import fit_for_store, prepare, promising
from eigentrim.fitting.memory import within_memory
from eigentrim.fitting.request import Request
from eigentrim.fitting.trial import Trial
from eigentrim.fitting.workload import gather
from eigentrim.labels import LabeledQueries
from eigentrim.planning.bill import Bills
from eigentrim.planning.budgets import Budgets
from eigentrim.planning.plan import Estimate, Evidence, Fitted, Loss, Plan, Tried
from eigentrim.planning.timing import time_queries
from eigentrim.planning.verdict import Column, judge
from eigentrim.progress import Progress, silent
from eigentrim.stores.binding import bound
from eigentrim.stores.codecs import Codecs, transform_bytes
from eigentrim.stores.hosting import billing_for, codecs_for
from eigentrim.stores.locations import Reading, open_source
from eigentrim.stores.protocols.sources import Source

_DEFAULT_KEEP = {"faiss": (0.75, 0.95), "qdrant": (0.85, 0.97)}
"""Without labels, and with. On Qdrant, ids and the graph make the smallest codes a poor bargain."""
_LOSSES = 10
_IDS = 1000


def plan(
    source: Any,
    *,
    bytes: int | None = None,
    keep: float | None = None,
    queries: Any = None,
    store: str | None = None,
    method: str = "auto",
    codec: str | None = None,
    seed: int = 0,
    curve: bool = False,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Plan:
    """Choose the method, k and codec for `bytes` of code a vector, or to `keep` a share of nDCG@10.

    Without labels, `keep` is a share of the original neighbours. `store` is "faiss" or "qdrant",
    and defaults to the source's. `curve` also tries other sizes and the peers, for a chart.
    On Qdrant, `keep` minimises the whole bill, and `verdict` says whether to migrate at all.
    """
    with closing(open_source(source, into=store or "faiss", **reading)) as opened:
        given = bound(queries, opened)
        codecs = codecs_for(store or opened.store, opened)
        if bytes is None and keep is None:
            keep = _DEFAULT_KEEP[codecs.store][bool(given and given.qrels)]
        request = Request.of(given, bytes=bytes, keep=keep, method=method, codec=codec, seed=seed)
        return make_plan(opened, request, given, codecs, Threads(), progress, curve, judged=True)


@within_memory()
def make_plan(
    source: Source,
    request: Request,
    queries: LabeledQueries | None,
    codecs: Codecs,
    executor: Executor,
    progress: Progress,
    curve: bool = False,
    judged: bool = False,
) -> Plan:
    """`judged` adds the verdict, on a store that has a quantisation of its own."""
    fitter = prepare(source, request, queries, True, executor, progress)
    sample, workload = fitter.sample, fitter.workload
    if workload is None:
        workload = fitter.workload = gather(sample, queries, progress)
    if billing := billing_for(codecs, source):
        codecs = billing.codecs
    validation = CrossValidation(fitter, workload, codecs, True, progress)
    budgets = Budgets(request, validation, codecs)
    bills = Bills(request, validation, budgets, codecs, billing) if billing else None
    chooser = bills or budgets
    chosen = (
        chooser.for_bytes(request.bytes)
        if request.bytes
        else chooser.for_quality(request.keep or 1)
    )
    for candidate in chooser.around(chosen) if curve else ():
        validation.scores(candidate)
    recipe, reason = budgets.method
    if chosen.recipe.base != recipe.base:
        reason = f"{chosen.recipe.label.capitalize()} did better at this size than {reason}"
    progress("Estimating", 0, 0)
    trial = validation.trial(chosen, validation.choosing, whole=True)
    # The estimate holds for these lists and probes, so the final fit may not choose others.
    codec = validation.settled(chosen)
    estimate = _estimate(trial, validation.reserved, codec.nprobe) if trial else None
    time = time_queries(trial, workload.queries, codec.nprobe) if trial else None
    if request.keep and estimate and estimate.kept.value < request.keep:
        warn(
            f"on the queries that were set aside, this keeps {estimate.kept.value:.3f}, short of "
            f"{request.keep:g}; ask for more, or bring more queries"
        )
    transform, coder = fit_for_store(chosen.recipe, chosen.k, codec, codecs, reason, fitter)
    if not workload.labelled:
        transform = promising(transform, request, estimate.kept if estimate else None)
    after = codecs.footprint(
        coder.codec, source.dim, transform.k, source.count, ids=sample.ids[:_IDS]
    )
    verdict = None
    if bills and judged:
        progress("Trying the server's own settings", 0, 0)
        floor = request.keep or _DEFAULT_KEEP[codecs.store][workload.labelled]
        kept, setting = estimate.kept if estimate else None, f"{transform.k} {codec.name}"
        setting += f", m = {codec.links}" if codec.links else ""
        bill = bills.of(chosen)  # what was learned and noted makes the real transform larger
        grown = len(transform.to_json()) / transform_bytes(source.dim, transform.k)
        bill = bill.model_copy(update={"transform": round(bill.transform * grown)})
        ours = Column(setting=setting, kept=kept, bill=bill)
        recorded = (queries.requests if queries else None) or []
        verdict = judge(ours, floor, bills.billing, validation, recorded, progress)
    charted = curve and workload.labelled and sample.unit
    evidence = Evidence(
        sample.spectrum.values,
        transform.fit.knee,
        fitter.residuals(min(chosen.k, sample.spectrum.rank)) if charted else None,
        float(workload.baseline[validation.held_out].mean()),
    )
    return Plan(
        asked=request.model_dump(include={"bytes", "keep"}, exclude_none=True),
        store=codecs.store,
        method=transform.method,
        input_dim=source.dim,
        k=transform.k,
        codec=coder.codec,
        count=source.count,
        bytes_per_vector=after.code,
        before=source.footprint(),
        after=after,
        reason=transform.fit.reason,
        measure=NDCG if workload.labelled else "agreement",
        estimate=estimate,
        time=time,
        verdict=verdict,
        tried=tuple(
            Tried(
                method=c.recipe.label,
                k=c.k,
                codec=c.codec.name,
                bytes=budgets.size(c),
                score=float(s.mean()),
                held=bills.of(c).held if bills else None,
            )
            for c, s in validation.results.items()
            if c.codec
        ),
        fitted=Fitted(transform, coder, evidence),
    )


def _estimate(trial: Trial, reserved: Ints, nprobe: int | None) -> Estimate | None:
    workload = trial.workload
    if not len(reserved):
        return None
    after, before = (trial.scores(reserved, nprobe), workload.baseline[reserved])
    worst = [at for at in np.argsort(after - before)[:_LOSSES] if after[at] < before[at]]
    score, kept = workload.estimate(after, reserved)
    return Estimate(
        queries=len(reserved),
        score=score,
        uncompressed=float(before.mean()),
        kept=kept,
        losses=tuple(
            Loss(query=workload.names[reserved[at]], before=before[at], after=after[at])
            for at in worst
        ),
    )
