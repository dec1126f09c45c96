"""A compressed collection as a source: its points as they are now, with their original vectors.

The collection has the last word on which points exist, and on their payloads. Where it kept no
originals, a *keeper*, such as its own source, gives each vector, which counts only if it is the one
that was compressed. The keeper may have fallen behind, and then some originals are lost.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from eigentrim.arrays import Floats, Mask, block_rows
from eigentrim.errors import InputError
from eigentrim.ids import PointId, key_of
from eigentrim.scores import Metric
from eigentrim.stores.batch import Batch, ShardKey, Slice
from eigentrim.stores.codecs import Footprint
from eigentrim.stores.protocols.copying import Target
from eigentrim.stores.protocols.searching import InFolder
from eigentrim.stores.protocols.sources import Source, sample_all
from eigentrim.transform import Transform

_PROBES = 200


def recovered(batch: Batch, keeper: Source, holds: Callable[[Floats, bool], Mask]) -> Batch:
    """The batch with the keeper's vectors. `holds` is told if those were rounded to float16."""
    rows = {key_of(point_id): row for row, point_id in enumerate(batch.ids)}
    vectors, found = np.zeros((len(batch), keeper.dim), np.float32), np.zeros(len(batch), bool)
    rounded = False
    for fetched in keeper.fetch(batch.ids, batch.shard_key) if len(batch) else ():
        kept = fetched.with_vectors()
        at = [rows[key_of(point_id)] for point_id in kept.ids]
        vectors[at], found[at], rounded = kept.vectors, True, rounded or kept.rounded
    wanted = np.ones(len(batch), bool) if batch.present is None else batch.present
    if (present := wanted & found).any():
        present &= holds(vectors, rounded)
    vectors[~present] = 0
    lost = frozenset(batch.ids[row] for row in np.flatnonzero(wanted & ~present).tolist())
    return replace(
        batch,
        vectors=vectors,
        present=None if present.all() else present,
        rounded=rounded,
        lost=lost,
    )


class NoOriginals(InputError):
    pass


def no_originals(name: str, why: str = "") -> NoOriginals:
    return NoOriginals(
        f"{name} is already compressed, and kept no original vectors{why}; give those with "
        "--originals, or migrate from them"
    )


def require_shape(keeper: Source, dim: int, name: str) -> None:
    if keeper.dim != dim:
        raise InputError(f"the originals have {keeper.dim} dimensions, but {name} takes {dim}")


def require_some(source: Source, name: str) -> None:
    """Where every original is lost, the keeper is the wrong one, or is read with other ids."""
    if source.count and not any(len(b) or not b.lost for b in sample_all(source, _PROBES)):
        raise InputError(
            f"the originals are not the vectors that {name} holds under the same ids; give the "
            "source that it was migrated from, with the same --ids"
        )


class RecoveredSource:
    """For any compressed collection, through what all of them can do."""

    other_vectors: Sequence[str] = ()
    compressed: Sequence[str] = ()
    name: str | None = None
    address: str | None = None
    id_order: str | None = None
    changes = True

    def __init__(self, index: Target, keeper: Source, store: str) -> None:
        self._index, self.store = index, store
        self.keeper: Source | None = keeper
        self._keeper, self.threads = keeper, min(keeper.threads, index.threads)
        self.dim, self.vector = index.transform.input_dim, index.state.origin.vector
        self.transform: Transform | None = index.transform
        self.metric: Metric = index.transform.metric
        self.settle()

    def settle(self) -> None:
        if isinstance(self._index, InFolder):
            self._index.refresh()
        self._keeper.settle()
        self._ids = list(chain.from_iterable(self._index.ids()))
        self.count = len(self._ids)

    def slices(self, pieces: int = 1) -> list[Slice]:
        return [Slice()]

    def scan(self, part: Slice, full: bool = False) -> Iterator[tuple[Batch, Slice]]:
        step = block_rows(self.dim)
        for at in range(int(part.start or 0), self.count, step):
            rest = Slice(start=at + step, done=at + step >= self.count)
            yield self._batch(self._ids[at : at + step]), rest

    def sample_slices(self, size: int, pieces: int = 1) -> list[Slice]:
        return [Slice(draws=min(size, self.count))]

    def sample(self, part: Slice, seed: int) -> Iterator[Batch]:
        rows = np.random.default_rng(seed).choice(self.count, part.draws or 0, replace=False)
        return map(Batch.with_vectors, self.fetch([self._ids[row] for row in np.sort(rows)]))

    def fetch(
        self, ids: Sequence[PointId], shard_key: ShardKey = None, full: bool = False
    ) -> Iterator[Batch]:
        step = block_rows(self.dim)
        return (self._batch(ids[at : at + step]) for at in range(0, len(ids), step))

    def _batch(self, ids: Sequence[PointId]) -> Batch:
        held = self._index.retrieve(ids, None, False)
        return recovered(held, self._keeper, lambda rows, _: self._index.holds(held.ids, rows))

    def footprint(self) -> Footprint:
        return self._index.footprint()

    def close(self) -> None:
        self._index.close()
        self._keeper.close()
