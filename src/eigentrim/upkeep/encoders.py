"""Telling another encoder's vectors, which line up with a collection only by chance."""

import math

import numpy as np

from eigentrim.transform import Transform
from eigentrim.transform.fitness import Fitness, basis_of

FEWEST_VECTORS = 10
_NEAR_CHANCE = 0.4
_MOST_NOISE = 0.3
OF_DOCUMENTS, OF_QUERIES = 0.25, 0.5
"""The shares that are too many. Short queries line up with their own collection only loosely."""


def foreign_share(transform: Transform, found: Fitness) -> float | None:
    """None if the transform has nothing to tell them by.

    Two signs each run from 0, for a random direction, to 1, for a typical document. They are
    averaged by their precision for a random direction.
    """
    dim, profile = transform.input_dim, transform.fit.documents
    chance = min((basis_of(transform).shape[1] + 1) / dim, 1)
    spanned, lean = math.sqrt(chance), 0.0  # the collection's own vectors have more than this
    if profile is not None:
        spanned, lean = min((spanned + profile.spanned) / 2, profile.spanned), profile.lean
    elif transform.unit_input:
        lean = float(np.linalg.norm(transform.document_centre))
    if profile is None and transform.method in ("prefix", "random", "custom"):
        spanned = chance
    rise, variance = max(spanned - chance, 0), max(2 * chance * (1 - chance) / dim, 1e-12)
    if (precision := rise**2 / variance + lean**2 * dim) < _MOST_NOISE**-2:
        return None
    signs = (found.spanned - chance) * rise / variance + found.lean * lean * dim
    return float(np.mean(signs / precision < _NEAR_CHANCE))


def is_foreign(share: float | None, count: int, most: float) -> bool:
    return share is not None and share >= most + 1 / math.sqrt(count)
