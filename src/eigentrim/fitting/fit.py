"""Fitting a transform at a given k."""

from contextlib import closing
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from eigentrim.arrays import unit
from eigentrim.errors import InputError, warn
from eigentrim.evaluation.metrics import LEAST_AGREEMENT
from eigentrim.evaluation.significance import FEWEST_QUERIES, Interval
from eigentrim.executors import Executor, Threads
from eigentrim.fitting.calibration import calibrated
from eigentrim.fitting.codec_training import with_codec
from eigentrim.fitting.cross_validation import CrossValidation
from eigentrim.fitting.memory import within_memory
from eigentrim.fitting.method_selection import choose_recipe, compares, distils, plain_recipe
from eigentrim.fitting.recipes import Fitter, Recipe
from eigentrim.fitting.request import Request
from eigentrim.fitting.sample import FEW_ROWS, draw_sample, pool_rows
from eigentrim.fitting.trial import Trial
from eigentrim.fitting.workload import gather, match_unjudged
from eigentrim.labels import LabeledQueries
from eigentrim.progress import Progress, silent
from eigentrim.stores.binding import bound
from eigentrim.stores.codecs import Codec, Codecs, Coder
from eigentrim.stores.locations import Reading, open_source
from eigentrim.stores.protocols.sources import Source
from eigentrim.transform import Transform


@within_memory()
def fit(
    source: Any,
    k: int,
    *,
    method: str = "auto",
    queries: Any = None,
    gamma: float | None = None,
    tail: float = 0.1,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Transform:
    """Fit a transform to k dimensions on an array, a file or a Qdrant collection.

    `queries` is a `LabeledQueries`, or a matrix of unlabelled query vectors. `gamma` fixes the
    tempering, and `tail` is the share of the spectrum that SpecTemp takes for noise.
    """
    with closing(open_source(source, **reading)) as opened:
        given = bound(queries, opened)
        request = Request.of(given, k=k, method=method, gamma=gamma, tail=tail, seed=seed)
        fitter = prepare(opened, request, given, False, Threads(), progress)
        recipe, reason = recipe_at(k, request, fitter, progress)
        return finished(fitter.fit(recipe, k), recipe, reason, fitter)


def prepare(
    source: Source,
    request: Request,
    queries: LabeledQueries | None,
    pooled: bool,
    executor: Executor,
    progress: Progress,
) -> Fitter:
    """Sample the source, and search it if queries will teach. `pooled` keeps many documents."""
    if queries is not None:
        queries.require_dim(source.dim)
    if request.k is not None and request.k > source.dim:
        raise InputError(f"k is {request.k}, but the vectors have only {source.dim} dimensions")
    labelled = bool(queries and queries.qrels)
    distilling = distils(request, labelled, len(queries or ()))
    keep = pool_rows(source.dim)
    if source.count > keep:  # leave room for the queries' positives and neighbours
        keep //= 2
    if not (pooled or labelled or distilling):
        keep = min(keep, FEW_ROWS)
    sample = draw_sample(source, keep, request.seed, executor, progress)
    vectors = workload = unjudged = None
    if queries is not None:
        ordered = queries.vectors[sorted(range(len(queries)), key=queries.ids.__getitem__)]
        vectors = unit(ordered) if sample.unit else ordered
        sample.warn_of_foreign(vectors)
        if labelled or (distilling and sample.unit):
            workload = gather(sample, queries, progress)
        if labelled and workload:
            if distilling and sample.unit:
                unjudged = match_unjudged(sample, queries, progress)
            if request.keep and (count := len(workload.queries)) < FEWEST_QUERIES:
                warn(
                    f"{count} different labelled queries can hardly show that any size keeps "
                    f"{request.keep:g}; bring more, give --bytes, or leave out --qrels"
                )
    return Fitter(sample, workload, vectors, request.tail, request.seed, unjudged)


def recipe_at(k: int, request: Request, fitter: Fitter, progress: Progress) -> tuple[Recipe, str]:
    if fitter.workload is None or not compares(request):
        return plain_recipe(request, fitter)
    return choose_recipe(
        request, k, CrossValidation(fitter, fitter.workload, None, False, progress)
    )


def suited(recipe: Recipe, request: Request, codecs: Codecs, codec: Codec, k: int) -> Recipe:
    """A method that was named stays exactly the paper's, whatever the codec."""
    adapts = compares(request) and recipe.base == "spectemp"
    coarse = adapts and codecs.is_coarse(codec, k)
    return replace(recipe, tuned=coarse or (adapts and request.k is None), coarse=coarse)


def promising(transform: Transform, request: Request, kept: Interval | None) -> Transform:
    """Note the agreement that a plan without labels promised; `verify` holds the target to it."""
    agreement = request.keep or (kept.low if kept and kept.low > LEAST_AGREEMENT else None)
    if agreement is None:
        return transform
    fit = transform.fit.model_copy(update={"promised_agreement": round(agreement, 3)})
    return replace(transform, fit=fit)


def finished(transform: Transform, recipe: Recipe, reason: str, fitter: Fitter) -> Transform:
    notes = {"reason": reason, "agreement_share": _agreement_share(transform, recipe, fitter)}
    explained = replace(transform, fit=transform.fit.model_copy(update=notes))
    return calibrated(explained, fitter.sample, fitter.queries)


def _agreement_share(transform: Transform, recipe: Recipe, fitter: Fitter) -> float | None:
    """On the queries that were kept back, of the agreement that it had before distilling."""
    if recipe.method != "distilled" or (workload := fitter.workload) is None:
        return None
    fresh = np.setdiff1d(np.arange(len(workload.queries)), fitter.learners)
    if len(fresh) < FEWEST_QUERIES:
        return None
    after, before = (
        workload.agreement(Trial(workload, one, None, None, False).rankings(fresh), fresh).mean()
        for one in (transform, fitter.fit(replace(recipe, distilled=False), transform.k))
    )
    return round(min(1, float(after / before)), 3) if before else None


def fit_for_store(
    recipe: Recipe, k: int, codec: Codec, codecs: Codecs, reason: str, fitter: Fitter
) -> tuple[Transform, Coder]:
    transform, coder = with_codec(
        fitter.fit(recipe, k), codec, codecs, fitter.sample, fitter.queries
    )
    if recipe.tuned and not recipe.centred:
        reason += " Queries are centred on half the documents' mean."
    if recipe.coarse:
        reason += f" γ is {transform.gamma:.2f}, to suit a code of few bits."
    return finished(transform, recipe, reason, fitter), coder
