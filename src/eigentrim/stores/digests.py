"""Small signatures of vectors, by which an edit is noticed where the vector itself is not kept.

A digest is two fixed projections, packed into 64 bits. Unlike a hash it survives the last-digit
changes that renormalising brings, and it misses a new embedding about once in 10^10.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from eigentrim.arrays import Floats, Mask, lengths

_TOLERANCE = 1e-5


@cache
def _probes(dim: int) -> Floats:
    return np.sin(np.outer(np.arange(1, dim + 1) ** 2, np.sqrt([2, 3]))).astype(np.float32)  # type: ignore[no-any-return]


def digests(vectors: Floats) -> list[int]:
    return list((vectors @ _probes(vectors.shape[1])).astype("<f4").view("<i8").ravel().tolist())


def unchanged(vectors: Floats, stored: Sequence[int]) -> Mask:
    expected = np.array(stored, "<i8").view("<f4").reshape(-1, 2)
    gaps = lengths(vectors @ _probes(vectors.shape[1]) - expected)
    return gaps <= _TOLERANCE * lengths(vectors)
