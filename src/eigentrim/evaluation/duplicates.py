"""Points with equal vectors, which a search may return in any order."""

from collections.abc import Iterable, Sequence

from eigentrim.arrays import Floats
from eigentrim.ids import PointId, key_of


def first_copies(blocks: Iterable[tuple[Sequence[PointId], Floats]]) -> dict[str, str]:
    """For each point whose vector was seen before, the key of the first point that had it."""
    first: dict[int, str] = {}
    found = {}
    for ids, vectors in blocks:
        for key, vector in zip(map(key_of, ids), vectors, strict=True):
            if (earlier := first.setdefault(hash(vector.tobytes()), key)) != key:
                found[key] = earlier
    return found


def merged(keys: Iterable[str], own: set[str], copies: dict[str, str]) -> list[str]:
    """A ranking with duplicates under one key, and without the query's own points."""
    mine = {copies.get(key, key) for key in own}
    return [key for key in (copies.get(key, key) for key in keys) if key not in mine]
