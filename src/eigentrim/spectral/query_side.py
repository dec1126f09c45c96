"""Learning how to project queries, for documents that stay as they are stored."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eigentrim.arrays import Floats, Ints, inverse, lengths
from eigentrim.spectral.descent import descend, noise, softmax, through_norm

_BATCH = 256
_NEGATIVES = 4
_EPOCHS = 10
_STEPS = (30, 200)
_RATE = 0.045
_PULL = 0.3
_QUERY_NOISE = 0.5
_SHARPNESS = 1.6
"""Over the standard deviation of a query's scores."""


@dataclass(frozen=True)
class Examples:
    """A score is the product of a projected query and a document, plus that document's bias."""

    queries: Floats
    """(q, d)"""
    documents: Floats
    """(n, k)"""
    bias: Floats
    """(n,)"""
    grades: sparse.csr_array
    """(q, n), with at least one positive in each row."""
    neighbours: Ints
    """(q, h): the documents that each query finds now."""
    normalise: bool
    """Projected queries are scaled to length 1."""


def tune(matrix: Floats, shift: Floats, examples: Examples, rows: Ints) -> tuple[Floats, Floats]:
    """From x matrix + shift, minimise softmax cross-entropy over in-batch and hard negatives."""
    rng, mean = np.random.default_rng(0), examples.queries[rows].mean(axis=0)
    spread = float((examples.queries[rows] - mean).std()) or 1.0
    size = float(np.sqrt(np.mean(matrix**2)))
    # In these units a step of either array moves a query about as far, whatever the encoder.
    shift_size = size * spread * math.sqrt(len(matrix))

    def projected(centred: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        raw = size * (centred @ weights) + shift_size * offset
        scale = inverse(lengths(raw)) if examples.normalise else np.ones((1, 1), np.float32)
        return raw * scale, scale

    def gradient(weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        batch = rng.choice(rows, min(_BATCH, len(rows)), replace=False)
        centred = examples.queries[batch] - mean
        centred += _QUERY_NOISE * spread * noise(centred.shape, rng)
        asked, scale = projected(centred, weights, offset)
        grades, each = examples.grades[batch], np.arange(len(batch))
        positives = _drawn(grades, rng)
        picks = rng.integers(examples.neighbours.shape[1], size=(len(batch), _NEGATIVES))
        shown = np.union1d(positives, examples.neighbours[batch[:, None], picks])
        documents, answers = examples.documents[shown], np.searchsorted(shown, positives)
        logits = (sharpness * asked) @ documents.T + sharpness * examples.bias[shown]
        own = logits[each, answers]
        logits[grades[:, shown].nonzero()] = -np.inf  # other positives are no negatives
        logits[each, answers] = own
        error = softmax(logits - logits.max(axis=1, keepdims=True))
        error[each, answers] -= 1
        slope = error @ documents / reach
        slope = through_norm(slope, asked, scale) if examples.normalise else slope
        return centred.T @ slope / spread, slope.sum(axis=0)

    start = matrix / size, ((mean @ matrix + shift) / shift_size).astype(np.float32)
    some = rng.integers(len(examples.documents), size=_BATCH)
    asked = projected(examples.queries[rng.choice(rows, _BATCH)] - mean, *start)[0]
    scores = asked @ examples.documents[some].T + examples.bias[some]
    sharpness = _SHARPNESS / (float(scores.std(axis=1).mean()) or 1.0)
    reach = float(examples.documents[some].std()) or 1.0
    steps = int(np.clip(_EPOCHS * len(rows) / _BATCH, *_STEPS))
    weights, offset = descend(start, gradient, steps, (_RATE, _RATE), _PULL)
    return size * weights, shift_size * offset - size * (mean @ weights)


def _drawn(grades: sparse.csr_array, rng: np.random.Generator) -> Ints:
    """A column for each row, in proportion to its grade."""
    edges = np.append(0, np.cumsum(grades.data, dtype=np.float64))
    first, end = grades.indptr[:-1], grades.indptr[1:]
    places = np.searchsorted(edges, rng.uniform(edges[first], edges[end]), "right") - 1
    return grades.indices[np.clip(places, first, end - 1)]  # type: ignore[no-any-return]
