"""Points with equal vectors, which a search may return in any order."""

from collections.abc import Iterable, Sequence

import numpy as np

from eigentrim.arrays import Floats, middle
from eigentrim.ids import PointId, key_of

_NEAR = 1e-5


def first_copies(blocks: Iterable[tuple[Sequence[PointId], Floats]]) -> dict[str, str]:
    """For each point whose vector was seen before, the key of the first point that had it."""
    first: dict[int, str] = {}
    found = {}
    for ids, vectors in blocks:
        for key, vector in zip(map(key_of, ids), vectors, strict=True):
            if (earlier := first.setdefault(hash(vector.tobytes()), key)) != key:
                found[key] = earlier
    return found


def unrepeated(vectors: Floats) -> Floats:
    """One of each set of equal vectors."""
    rows = unrepeated_rows(vectors)
    return vectors if len(rows) == len(vectors) else vectors[rows]


def unrepeated_rows(vectors: Floats) -> list[int]:
    return sorted({hash(vector.tobytes()): row for row, vector in enumerate(vectors)}.values())


def distinct(vectors: Floats, most: int) -> Floats:
    """At most this many of the vectors, drawn at random, no two of them equal or nearly so."""
    vectors = unrepeated(vectors)
    vectors = vectors[np.random.default_rng(0).permutation(len(vectors))[: 2 * most]]
    if len(vectors) < 2:
        return vectors
    centred = vectors - middle(vectors)
    products = centred @ centred.T
    squares = products.diagonal()
    near = squares[:, None] + squares - 2 * products <= _NEAR * np.quantile(squares, 0.9)
    return vectors[~np.tril(near, -1).any(axis=1)][:most]


def merged(keys: Iterable[str], own: set[str], copies: dict[str, str]) -> list[str]:
    """A ranking with duplicates under one key, and without the query's own points."""
    mine = {copies.get(key, key) for key in own}
    return [key for key in (copies.get(key, key) for key in keys) if key not in mine]
