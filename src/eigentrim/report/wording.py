"""Sentences that the command line and the report share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from eigentrim.planning.plan import Plan

_METHODS = {
    "spectemp": "SpecTemp",
    "pca": "PCA",
    "svd": "SVD",
    "rrc": "RRC",
    "prefix": "truncation",
    "random": "a random choice of coordinates",
    "distilled": "a map learned from the queries",
    "refined": "a map learned from the labels",
    "custom": "a transform of your own",
}


def describe_projection(method: str, input_dim: int, k: int) -> str:
    if method == "none":
        return f"All {input_dim:,} dimensions are kept as they are"
    name = " with ".join(_METHODS.get(part, part) for part in method.split("+"))
    if k == input_dim:
        return f"All {input_dim:,} dimensions are kept, and reweighted by {name}"
    return f"{input_dim:,} dimensions become {k:,}, by {name}"


def describe_codec(name: str, nlist: int | None = None, nprobe: int | None = None) -> str:
    probed = ""
    if nlist and nprobe and nprobe < nlist:
        probed = f", in {nlist:,} lists of which a search reads {nprobe:,}"
    return f"{name} codes{probed}" if name != "flat" else f"float32{probed}"


def describe_choice(plan: Plan) -> str:
    codec = describe_codec(plan.codec.name, plan.codec.nlist, plan.codec.nprobe)
    store = "FAISS" if plan.store == "faiss" else "Qdrant"
    projection = describe_projection(plan.method, plan.input_dim, plan.k)
    timing = plan.time and (
        f" On this machine a query takes {plan.time.single:,.0f} µs alone, "
        f"and {plan.time.batched:,.0f} µs in a batch."
    )
    return f"{projection}. {store} stores them as {codec}.{timing or ''}"


def describe_estimate(plan: Plan) -> str:
    from eigentrim.evaluation.significance import FRESH_QUERIES

    if (estimate := plan.estimate) is None:
        return "There are too few distinct queries to estimate quality."
    score, kept = estimate.score, estimate.kept
    basis = (
        f"Ranges are 95%, for a fresh set of {FRESH_QUERIES} queries, from {estimate.queries:,} "
        "that took no part in fitting or choosing."
    )
    if plan.measure == "agreement":
        return (
            f"Neighbour agreement {score.value:.3f} ({score.low:.3f} to {score.high:.3f}). "
            f"Agreement is not relevance; labels would measure that. {basis}"
        )
    return (
        f"nDCG@10 {score.value:.3f} ({score.low:.3f} to {score.high:.3f}) against "
        f"{estimate.uncompressed:.3f} uncompressed, which keeps {kept.value:.3f} of it "
        f"({kept.low:.3f} to {kept.high:.3f}). {basis}"
    )
