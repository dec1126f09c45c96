"""Recording what the documents and queries were like, for `drift` to compare later ones with."""

from dataclasses import replace

import numpy as np

from eigentrim.arrays import Floats, lengths, unit
from eigentrim.evaluation.duplicates import unrepeated
from eigentrim.fitting.sample import Sample
from eigentrim.transform import Transform, record
from eigentrim.transform.fitness import profile_of, sketched

_LEARNED = ("distilled", "refined")
_WIDEST = 128
_TOPICS, _TOPIC_STEPS, _FEWEST_FOR_TOPICS = 32, 8, 1000
_ROWS = 4096
_ROWS_PER_DIMENSION = 3
"""With fewer, a basis fits its own sample so closely that later documents cannot be predicted."""


def profiled(transform: Transform, sample: Sample, queries: Floats | None) -> Transform:
    mean, width, basis = sample.spectrum.mean, transform.k, None
    if transform.method in _LEARNED and width < transform.input_dim:
        strongest = sample.spectrum.directions[:, : (width := min(width, _WIDEST))]
        basis = record.encode(np.round(127 * strongest / np.abs(strongest).max(axis=0)), "i1")
    bare = record.Profile(count=0, mean=record.encode(mean, "<f4"), basis=basis)
    documents = profile_of(_with(transform, documents=bare), sample.some(_ROWS), mean)
    if documents is not None and documents.kept is not None:
        flattery = _flattery(sample, width)
        kept = None if flattery is None else documents.kept - flattery
        found = {"kept": kept, "basis": basis, **_topics(transform, sample.some(_ROWS))}
        documents = documents.model_copy(update=found)
        transform = _with(transform, documents=documents)
    return _with(transform, queries=None if queries is None else of_queries(transform, queries))


def of_queries(transform: Transform, queries: Floats) -> record.Profile | None:
    rows = telling(transform, queries)
    return profile_of(transform, rows, rows.mean(axis=0)) if len(rows) else None


def telling(transform: Transform, queries: Floats) -> Floats:
    """Some of those that say something. A popular query, repeated, would pass for a trend."""
    rows = queries[:: 1 + len(queries) // (4 * _ROWS)]
    rows = rows[(lengths(rows) > 0) & ~transform.is_restored(rows)]
    return unrepeated(unit(rows) if transform.unit_input else rows) if len(rows) else rows


def _topics(transform: Transform, documents: Floats) -> dict[str, object]:
    """Spherical k-means on three quarters of the documents, and how near the rest come."""
    rows = sketched(transform, unrepeated(documents[lengths(documents) > 0]))
    if len(rows) < _FEWEST_FOR_TOPICS:
        return {}
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    fresh, rows = rows[: len(rows) // 4], rows[len(rows) // 4 :]
    centres = rows[:_TOPICS]
    for _ in range(_TOPIC_STEPS):
        members = np.eye(_TOPICS, dtype=np.float32)[(rows @ centres.T).argmax(axis=1)]
        centres = unit(members.T @ rows)
    near = float((fresh @ centres.T).max(axis=1).mean())
    return {"topics": record.encode((127 * centres).round(), "i1"), "near": near}


def _flattery(sample: Sample, k: int) -> float | None:
    """How much more of its own sample's variance a basis keeps than of fresh documents'.

    Sampling turns direction i towards j by an angle whose variance is λᵢλⱼ / n(λᵢ − λⱼ)². The
    last factor makes up for what that first order misses when k is not far below n.
    """
    values, n = sample.spectrum.values, sample.moments.count
    if k == len(values) or not values.any():
        return 0.0
    if n < _ROWS_PER_DIMENSION * k:
        return None
    shares = values / values.sum()
    kept, dropped = shares[:k, None], shares[None, k:]
    products = kept * dropped
    turned = products / np.sqrt((kept - dropped) ** 2 + 4 * products / n + 1e-30)
    return float(2 / n * turned.sum() * (n / (n - k)) ** 2)


def _with(transform: Transform, **profiles: record.Profile | None) -> Transform:
    return replace(transform, fit=transform.fit.model_copy(update=profiles))
