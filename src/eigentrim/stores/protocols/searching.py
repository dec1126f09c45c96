"""Searching and editing a compressed collection."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from eigentrim.arrays import Floats, Mask
from eigentrim.ids import PointId
from eigentrim.stores.batch import Batch, ShardKey
from eigentrim.stores.codecs import Codec, Footprint
from eigentrim.stores.state import State
from eigentrim.transform import Transform


class Hit(NamedTuple):
    id: PointId
    score: float
    payload: dict[str, Any]


class Index(Protocol):
    """A compressed collection, as its users see it. Vectors go in at their original size."""

    transform: Transform
    codec: Codec
    state: State
    filters: str | None
    """The name of the filter language that `search` takes, if it takes one."""

    def search(
        self, queries: Floats, limit: int, where: Any = None, native: bool = False
    ) -> list[list[Hit]]: ...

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
