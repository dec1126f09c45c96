"""Files and arrays as sources: rows in a fixed order, each with an id."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigentrim.arrays import Ints
from eigentrim.errors import InputError
from eigentrim.ids import PointId, as_ids, as_unsigned, key_of, require_distinct
from eigentrim.readers.vectors import VectorFile
from eigentrim.scores import Metric
from eigentrim.stores.batch import Batch, ShardKey, Slice, as_json_values
from eigentrim.stores.codecs import Footprint

_ID_BLOCK = 1 << 16


class FileSource:
    vector = ""
    other_vectors: Sequence[str] = ()
    name: str | None = None
    address: str | None = None
    store = "faiss"
    changes = False
    id_order: str | None = None
    threads = 4

    def __init__(self, file: VectorFile, metric: Metric, ids: NDArray[Any] | None = None) -> None:
        self._file, self.metric = file, metric
        self.dim, self.count = file.dim, file.count
        self._ids = ids
        if self._ids is not None:
            if len(self._ids) != self.count:
                raise InputError(f"there are {len(self._ids):,} ids for {self.count:,} vectors")
            _require_distinct(self._ids)

    def slices(self, pieces: int = 1) -> list[Slice]:
        step = max(1, -(-self.count // pieces))
        return [
            Slice(start=at, end=min(at + step, self.count)) for at in range(0, self.count, step)
        ]

    def scan(self, part: Slice, full: bool = False) -> Iterator[tuple[Batch, Slice]]:
        at, end = int(part.start or 0), int(part.end or 0)
        for batch in self._batches(range(at, end), full):
            at += len(batch)
            yield batch, Slice(start=at, end=end, done=at == end)

    def sample_slices(self, size: int, pieces: int = 1) -> list[Slice]:
        parts = self.slices(pieces)
        draws = None if size >= self.count else -(-size // len(parts))
        return [part.model_copy(update={"draws": draws}) for part in parts]

    def sample(self, part: Slice, seed: int) -> Iterator[Batch]:
        rows = range(int(part.start or 0), int(part.end or 0))
        if part.draws is None or part.draws >= len(rows):
            return self._batches(rows)
        rng = np.random.default_rng([seed, rows.start])
        drawn: Ints = rng.choice(len(rows), part.draws, replace=False)
        drawn.sort()
        return self._batches(rows.start + drawn)

    def fetch(
        self, ids: Sequence[PointId], shard_key: ShardKey = None, full: bool = False
    ) -> Iterator[Batch]:
        return self._batches(self._rows_of(ids), full)

    def existing(self, ids: Sequence[PointId]) -> list[PointId]:
        rows = self._rows_of(ids)
        return list((rows if self._ids is None else self._ids[rows]).tolist())

    def _rows_of(self, ids: Sequence[PointId]) -> Ints:
        keys = {key_of(point_id) for point_id in ids}
        if self._ids is None:
            numbers = (as_unsigned(key) for key in keys)
            rows = sorted(row for row in numbers if row is not None and row < self.count)
        elif self._ids.dtype.kind in "iu":
            limits = np.iinfo(self._ids.dtype)
            signed = ((as_unsigned(key.removeprefix("-")), key[:1] == "-") for key in keys)
            wanted = [-n if negative else n for n, negative in signed if n is not None]
            held = np.array([n for n in wanted if limits.min <= n <= limits.max], self._ids.dtype)
            return np.flatnonzero(np.isin(self._ids, held))
        else:
            rows = [
                row
                for at in range(0, self.count, _ID_BLOCK)
                for row, point_id in enumerate(self._ids[at : at + _ID_BLOCK].tolist(), at)
                if key_of(point_id) in keys
            ]
        return np.array(rows, np.int64)

    def settle(self) -> None:
        """A file holds still."""

    def footprint(self) -> Footprint:
        return Footprint(code=4 * self.dim, ids=0)

    def close(self) -> None:
        """Files are open only while a block is read."""

    def _batches(self, rows: Ints | range, full: bool = False) -> Iterator[Batch]:
        for block in self._file.blocks(rows, full):
            ids = (block.rows if self._ids is None else self._ids[block.rows]).tolist()
            payloads = block.payloads and list(
                map(as_json_values, block.payloads, ids, strict=True)
            )
            yield Batch(ids, block.vectors, payloads)


def ids_from_values(values: Any) -> NDArray[Any]:
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iu":
        return values
    return np.array(as_ids(values), dtype=object)


def _require_distinct(ids: NDArray[Any]) -> None:
    if ids.dtype.kind in "iu":
        ordered = np.sort(ids)
    else:  # hashes find the suspects without holding every key at once
        hashes = np.fromiter((hash(key_of(i)) for i in ids), np.int64, len(ids))
        ordered = np.sort(hashes)
    same = ordered[1:] == ordered[:-1]
    repeated = ordered[1:].compress(same)
    if len(repeated):
        suspects = np.isin(ids if ids.dtype.kind in "iu" else hashes, repeated)
        require_distinct(ids[suspects].tolist(), "the source")
