"""The protocols that every store follows."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

from eigentrim.arrays import Floats, Mask
from eigentrim.ids import PointId
from eigentrim.scores import Metric
from eigentrim.stores.batch import Batch, Difference, ShardKey, Slice
from eigentrim.stores.codecs import Codec, Codecs, Coder, Footprint
from eigentrim.stores.state import State
from eigentrim.transform import Transform

PATIENCE = 120.0
"""Seconds for which one request is retried; long enough for a server to restart."""


class Hit(NamedTuple):
    id: PointId
    score: float
    payload: dict[str, Any]


class Selection(NamedTuple):
    description: str
    where: Any
    required: bool
    """The collection refuses to be searched without such a filter."""


class Source(Protocol):
    """Original vectors. A source is only ever read. `full` adds payloads and other vectors."""

    dim: int
    metric: Metric
    count: int
    vector: str
    other_vectors: Sequence[str]
    collection: str | None
    """A Qdrant collection's real name. Files and arrays, which hold still, have None."""
    address: str | None
    threads: int
    """How many threads may use it at once; with 0, only the one that opened it."""

    def slices(self, pieces: int = 1) -> list[Slice]:
        """Ranges that cover the source: about `pieces` of them, or more."""

    def scan(self, part: Slice, full: bool = False) -> Iterator[tuple[Batch, Slice]]:
        """A range's points, each batch with what is left of the range."""

    def sample_slices(self, size: int, pieces: int = 1) -> list[Slice]:
        """Parts that add up to an unbiased sample of about `size` vectors, or to all of them."""

    def sample(self, part: Slice, seed: int) -> Iterator[Batch]: ...

    def fetch(
        self, ids: Sequence[PointId], shard_key: ShardKey = None, full: bool = False
    ) -> Iterator[Batch]:
        """Those of the points that exist, in any order."""

    def footprint(self) -> Footprint: ...

    def close(self) -> None: ...


@runtime_checkable
class Searchable(Source, Protocol):
    """A collection with an index of its own, and payload filters."""

    def nearest(self, queries: Floats, limit: int, where: Any = None) -> list[list[Hit]]: ...

    def selective_filter(self) -> Selection | None:
        """A filter that few points pass."""

    def settle(self) -> None:
        """Wait until every accepted write can be read."""


class Index(Protocol):
    """A compressed collection, as its users see it. Vectors go in at their original size."""

    transform: Transform
    codec: Codec
    state: State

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


class Target(Index, Protocol):
    """A compressed collection, as its migration sees it."""

    threads: int
    aliases: "Aliases | None"

    def exclusive(self) -> AbstractContextManager[None]:
        """Keep other runs out, and bring `state` up to date."""

    def loading(self, source: Source, bulk: bool) -> AbstractContextManager[None]:
        """Give the target the source's settings; `bulk` relaxes some of them until the end."""

    def checkpoint(self, state: State) -> None:
        """Make the writes so far, and then `state`, durable."""

    def in_use(self) -> str | None:
        """Why the target may hold writes that its source lacks, if it may."""

    @property
    def written(self) -> bool:
        """Whether a user has written to it directly, outside a cut-over."""

    def mark_written(self) -> None: ...

    def differences(self, batch: Batch) -> list[Difference]: ...

    def ids(self) -> Iterator[list[PointId]]: ...

    def sibling(self, name: str) -> "Target | None":
        """Another compressed collection on the same server, if `name` is one."""

    def setting_differences(self, source: Source) -> list[str]: ...

    def await_index(self) -> None: ...


class Aliases(Protocol):
    """The names that lead to collections on a target's server."""

    target: str
    """The target's real name."""

    def moved(self) -> bool:
        """Whether the name that the target was opened by now leads somewhere else."""

    def table(self) -> dict[str, str]: ...

    def is_collection(self, name: str) -> bool: ...

    def point(self, alias: str, collection: str | None) -> None:
        """Move an alias in one action; None removes it."""

    def mirrored(self) -> bool: ...

    def mirror(self, source: str | None) -> None:
        """Have applications' clients write to `source` and sync the target; None ends that."""


class Place(Protocol):
    """Where a target is, or will be."""

    name: str
    codecs: Codecs
    address: str | None

    def open(self, follow: bool = False) -> Target | None:
        """None if nothing is there. Anything that eigentrim did not write is an error.

        An alias is resolved once, unless requests are to `follow` it when it moves.
        """

    def source_of(self, target: Target) -> Source | None:
        """The target's source, if it is on the same server. It shares this place's connection."""

    def check(self, source: Source, codec: Codec) -> list[str]:
        """Refuse what cannot be carried here; describe what will be."""

    def create(self, source: Source, transform: Transform, coder: Coder, state: State) -> Target:
        """Create the target, or open the one that another run has just created."""

    def close(self) -> None: ...


def sample_all(source: Source, size: int) -> Iterator[Batch]:
    for part in source.sample_slices(size):
        yield from source.sample(part, 0)


def scan_all(source: Source) -> Iterator[Batch]:
    """Every point that has a vector."""
    for part in source.slices():
        for batch, _ in source.scan(part):
            if len(with_vectors := batch.with_vectors()):
                yield with_vectors
