"""Searching and editing a compressed collection."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from eigentrim.arrays import Floats, Mask
from eigentrim.ids import PointId
from eigentrim.stores.batch import Batch, Payload, ShardKey
from eigentrim.stores.codecs import Codec, Footprint
from eigentrim.stores.protocols.tuning import Tunable
from eigentrim.stores.state import State


class Hit(NamedTuple):
    id: PointId
    score: float
    payload: dict[str, Any]


class Neighbours(NamedTuple):
    """A row for each query. If one has fewer hits than another, it ends with −1 and NaN."""

    ids: NDArray[Any]
    """int64 where the ids are integers that fit, and otherwise objects."""
    scores: Floats

    @classmethod
    def of(cls, found: list[list[Hit]]) -> Neighbours:
        shape = len(found), max(map(len, found), default=0)
        ids, scores = np.full(shape, -1, object), np.full(shape, np.nan, np.float32)
        for row, hits in enumerate(found):
            ids[row, : len(hits)] = [hit.id for hit in hits]
            scores[row, : len(hits)] = [hit.score for hit in hits]
        integers = all(isinstance(i, int) and -(2**63) <= i < 2**63 for i in ids.flat)
        return cls(ids.astype(np.int64) if integers else ids, scores)


class Index(Tunable, Protocol):
    """A compressed collection, as its users see it. Vectors go in at their original size."""

    codec: Codec
    state: State
    filters: str | None
    """The name of the filter language that `search` takes, if it takes one."""

    def search(
        self, queries: Floats, limit: int, where: Any = None, native: bool = False
    ) -> list[list[Hit]]: ...

    def nearest(
        self, queries: Floats, limit: int, where: Any = None, native: bool = False
    ) -> Neighbours:
        """What `search` finds, without the payloads."""

    def matching(self, where: Any = None) -> list[PointId]:
        """The ids of all the points that pass."""

    def retrieve(
        self, ids: Sequence[PointId], shard_key: ShardKey = None, vectors: bool = True
    ) -> Batch:
        """Those of the points that exist; with `vectors`, stand-ins for their vectors too."""

    def existing(self, ids: Sequence[PointId]) -> list[PointId]: ...

    def holds(self, ids: Sequence[PointId], vectors: Floats) -> Mask:
        """Which of these points were written with these vectors."""

    def claim(self) -> None:
        """Prepare for a user's write, after which the migration must leave this target alone."""

    def write(self, batch: Batch) -> None: ...

    def erase(self, ids: Sequence[PointId], shard_key: ShardKey = None) -> None: ...

    def count(self) -> int: ...

    def footprint(self) -> Footprint: ...

    def details(self) -> dict[str, Any]: ...

    def save(self) -> None: ...

    def close(self) -> None: ...


@runtime_checkable
class InFolder(Protocol):
    """An index that each process loads for itself, and that has one writer at a time."""

    def labels(self) -> dict[int, PointId]: ...

    def set_payloads(
        self, ids: Sequence[PointId], payloads: Sequence[Payload], keep_vectors: bool
    ) -> None: ...

    def refresh(self) -> None: ...

    def acquire(self) -> None: ...

    def release(self) -> None: ...
