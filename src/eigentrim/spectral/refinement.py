"""Learning a correction to the shared matrix from labelled queries."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eigentrim.arrays import Floats, Ints, inverse, lengths, unit
from eigentrim.spectral.descent import descend, noise, softmax, through_norm

_SHARPNESS = 14
_BATCH = 256
_NEGATIVES = 6
_EPOCHS = 25
_STEPS = (40, 400)
_LEARNING_RATE = 0.03
_PULL = 0.3
_QUERY_NOISE = 0.5


@dataclass(frozen=True)
class TrainingSet:
    queries: Floats
    """(q, d), centred."""
    documents: Floats
    """(n, d), not centred: there may be too many to copy."""
    centre: Floats
    grades: sparse.csr_array
    """(q, n), with at least one positive in each row."""
    neighbours: Ints
    """(q, h): each query's top documents at full size."""


def refine(
    start: Floats, examples: TrainingSet, caution: float, code_noise: float, seed: int
) -> Floats:
    """Minimise softmax cross-entropy over in-batch and hard negatives, pulled towards `start`.

    A query's positives count in proportion to their grades.
    `caution` is the share of the loss that imitates the full-size ranking instead of the labels.
    `code_noise` is the length of noise added to projected documents, standing in for a quantiser.
    """
    rng = np.random.default_rng(seed)
    steps = int(np.clip(_EPOCHS * len(examples.queries) / _BATCH, *_STEPS))
    return descend(
        [start / np.sqrt(np.mean(start**2))],
        lambda matrix: [_gradient(matrix, examples, caution, code_noise, rng)],
        steps,
        [_LEARNING_RATE],
        _PULL,
    )[0]


def _gradient(
    matrix: Floats,
    examples: TrainingSet,
    caution: float,
    code_noise: float,
    rng: np.random.Generator,
) -> Floats:
    batch = rng.choice(len(examples.queries), min(_BATCH, len(examples.queries)), replace=False)
    grades, each = examples.grades[batch], np.arange(len(batch))
    counts = np.diff(grades.indptr)
    drawn = grades.indptr[:-1] + rng.integers(counts)
    positives, weights = grades.indices[drawn], grades.data[drawn] * counts / grades.sum(axis=1)
    picks = rng.integers(examples.neighbours.shape[1], size=(len(batch), _NEGATIVES))
    shown = np.union1d(positives, examples.neighbours[batch[:, None], picks])
    clean = examples.queries[batch]
    both = np.empty((len(batch) + len(shown), len(matrix)), np.float32)  # one product each way
    queries, documents = np.split(both, [len(batch)])
    np.add(clean, _QUERY_NOISE * clean.std() * noise(clean.shape, rng), out=queries)
    np.take(examples.documents, shown, axis=0, out=documents, mode="clip")
    documents -= examples.centre

    u, v = np.split(both @ matrix, [len(batch)])
    u_scale, v_scale = inverse(lengths(u)), inverse(lengths(v))
    u, v = u * u_scale, v * v_scale
    coded = unit(v + code_noise / math.sqrt(v.shape[1]) * noise(v.shape, rng)) if code_noise else v
    logits = _SHARPNESS * u @ coded.T

    answers = np.searchsorted(shown, positives)
    known = grades[:, shown].toarray() > 0
    known[each, answers] = False  # the other positives are neither answer nor negative
    error = softmax(np.where(known, -np.inf, logits))
    error[each, answers] -= 1
    error *= weights[:, None]
    if caution:
        teacher = softmax(_SHARPNESS * unit(clean) @ documents.T * inverse(lengths(documents)).T)
        error += caution * (softmax(logits) - teacher - error)
    slopes = through_norm(error @ coded, u, u_scale), through_norm(error.T @ u, v, v_scale)
    return both.T @ np.vstack(slopes)  # type: ignore[no-any-return]
