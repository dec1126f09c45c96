"""Reading original vectors."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

from eigentrim.arrays import Floats
from eigentrim.ids import PointId
from eigentrim.recording import Asked
from eigentrim.scores import Metric
from eigentrim.stores.batch import Batch, ShardKey, Slice
from eigentrim.stores.codecs import Footprint
from eigentrim.stores.protocols.searching import Hit
from eigentrim.transform import Transform


class Source(Protocol):
    """Original vectors. A source is only ever read. `full` adds payloads and other vectors."""

    dim: int
    metric: Metric
    count: int
    vector: str
    other_vectors: Sequence[str]
    name: str | None
    """What its server calls it, with any alias resolved. A file has no such name."""
    address: str | None
    store: str
    """The kind of store that a plan for it is made for, unless another is asked for."""
    changes: bool
    """Applications may write to it while it is read."""
    id_order: str | None
    """The name of the order in which `scan` gives ids, if it is not just that of the rows."""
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

    def settle(self) -> None:
        """Wait until every write that it has accepted can be read."""

    def footprint(self) -> Footprint: ...

    def close(self) -> None: ...


@runtime_checkable
class Searchable(Source, Protocol):
    """A collection with an index of its own, and payload filters."""

    filters: str
    """The name of the filter language that it takes."""

    @property
    def most_hits(self) -> int | None:
        """The largest limit that a search may have, if there is one."""

    @property
    def needs_filter(self) -> bool:
        """It refuses any search but within a value that it `can_filter` by, if there is one."""

    @property
    def tenant_fields(self) -> Sequence[str]: ...

    def tenants(self, field: str, most: int) -> dict[str | int, int]:
        """The commonest values of one of `tenant_fields`, and about how many points have each."""

    def can_filter(self, field: str, value: str | int) -> bool: ...

    def nearest(self, queries: Floats, asked: Asked) -> list[list[Hit]]:
        """What the application gets with this limit, filter and search parameters."""

    def sample_payloads(self, size: int) -> Iterator[Batch]:
        """About `size` points drawn at random, with their vectors and payloads."""

    def members(self, where: Any, most: int) -> Floats:
        """The vectors of some of the points that pass a filter."""


@runtime_checkable
class Compressed(Source, Protocol):
    """A compressed collection, which gives its points with their original vectors."""

    compressed: Sequence[str]
    """The named vectors that it holds compressed."""
    keeper: Source | None
    """Where the originals come from, unless it kept them itself."""
    transform: Transform | None
    """That of the vector that is read, unless it was only carried."""


def sample_all(source: Source, size: int) -> Iterator[Batch]:
    for part in source.sample_slices(size):
        yield from source.sample(part, 0)


def scan_all(source: Source) -> Iterator[Batch]:
    """Every point that has a vector."""
    for part in source.slices():
        for batch, _ in source.scan(part):
            if len(with_vectors := batch.with_vectors()):
                yield with_vectors
