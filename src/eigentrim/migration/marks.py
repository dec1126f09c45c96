"""What each point was on both sides at a comparison: 16 bytes a point.

After an alias has moved, a difference alone does not say which side has the newer write.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

from eigentrim.arrays import Ints
from eigentrim.ids import PointId
from eigentrim.stores.batch import ShardKey

ABSENT = 0
"""The mark of a point that is not there."""


def _key(point_id: PointId, shard_key: ShardKey) -> int:
    digest = hashlib.blake2b(repr((point_id, shard_key)).encode(), digest_size=8).digest()
    return int.from_bytes(digest)


def rows_of(shard_key: ShardKey, source: dict[PointId, int], target: dict[PointId, int]) -> Ints:
    """(n, 2): each point's key, and its two marks side by side."""
    rows = [
        (_key(i, shard_key), source.get(i, ABSENT) << 32 | target.get(i, ABSENT))
        for i in source.keys() | target.keys()
    ]
    return np.array(rows, np.uint64).reshape(-1, 2)


class Marks:
    def __init__(self) -> None:
        self._parts: list[Ints] = []

    def replace(self, parts: Iterable[Ints]) -> None:
        self._parts = list(parts)

    def of(self, points: list[tuple[PointId, ShardKey]]) -> list[tuple[int, int]]:
        """Each point's marks in the source and in the target."""
        keys = np.array([_key(*point) for point in points], np.uint64)
        rows = (part[np.isin(part[:, 0], keys)].tolist() for part in self._parts if len(keys))
        found = {key: divmod(both, 1 << 32) for some in rows for key, both in some}
        return [found.get(key, (ABSENT, ABSENT)) for key in keys.tolist()]
