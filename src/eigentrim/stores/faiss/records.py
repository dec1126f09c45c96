"""Ids and payloads, by row. A row is never changed: a write drops it, and adds another.

Each row's digest, id and payload lie together in a mapped file; a table in memory says where.
"""

import json
import struct
import threading
from collections.abc import Iterator, Sequence
from decimal import Decimal
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from eigentrim.arrays import Ints
from eigentrim.ids import PointId, key_of
from eigentrim.stores.faiss import spelling
from eigentrim.stores.faiss.frames import COLUMNS, DIGEST_BYTES, LABEL_BYTES, bytes_per_point
from eigentrim.stores.faiss.growing import Growing
from eigentrim.stores.faiss.log import Log
from eigentrim.stores.faiss.spelling import Keys

_ROW = np.dtype(
    {
        "names": ["start", *COLUMNS],
        "formats": ["i8", "i8", "u1", "u1", "u4", "u4", "u4"],
    }
)
ROW_BYTES = _ROW.itemsize
_DIGEST = struct.Struct("<q")
_LOW_HALF = np.uint64(2**32 - 1)
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 8192, 4 << 20


class Status(IntEnum):
    DELETED = 0
    INDEXED = 1
    ZERO = 2
    """L2 would rank a zero vector among close unit vectors, so it is kept out of the index."""
    NO_VECTOR = 3


class Records:
    def __init__(self, log: Log) -> None:
        self.log = log
        self._rows: Growing | None = Growing(_ROW)
        self.count = self.dead_bytes = self.payload_bytes = self._end = 0
        self.labels_are_rows = True
        self._forms: set[int] = set()
        self._runs: list[NDArray[np.uint64]] = []
        self._hashed, self._hashing = 0, threading.Lock()

    @property
    def table(self) -> NDArray[Any]:
        """A row's `start` is that of its id, which follows its digest."""
        return (self._rows or self._plain_rows()).values

    @property
    def plain(self) -> bool:
        """Whether the points are just the row numbers, so that a search needs no table."""
        bare = self._end == DIGEST_BYTES * self.count and self._forms <= {spelling.OWN}
        return bare and self.labels_are_rows

    def shed(self) -> None:
        """Free a plain table's memory until something needs it."""
        if self.plain and (self.table["status"] == Status.INDEXED).all():
            self._rows = None

    def _plain_rows(self) -> Growing:
        rows = Growing(_ROW)
        table, numbers = rows.extend(self.count), np.arange(self.count)
        table["label"], table["start"] = numbers, DIGEST_BYTES * (numbers + 1)
        table["status"] = Status.INDEXED
        self._rows = rows
        return rows

    def extend(self, columns: Sequence[Any]) -> Ints:
        """Take up rows whose bytes come next in the file, and give their numbers."""
        rows = np.arange(len(self.table), len(self.table) + len(columns[0]))
        added = (self._rows or self._plain_rows()).extend(len(rows))
        for name, values in zip(COLUMNS, columns, strict=True):
            added[name] = values
        sizes, live = _sizes(added), added["status"] != Status.DELETED
        added["start"] = self._end + DIGEST_BYTES + np.cumsum(sizes) - sizes
        self._end += int(sizes.sum())
        self.count += int(live.sum())
        self.dead_bytes += int(sizes[~live].sum())
        self.payload_bytes += int(added["payload_size"][live].sum())
        self.labels_are_rows &= np.array_equal(added["label"], rows)
        self._forms.update(np.flatnonzero(np.bincount(added["form"])).tolist())
        return rows

    def add(
        self,
        keys: Keys,
        labels: Sequence[int],
        status: Sequence[int],
        digests: Sequence[int],
        payloads: Sequence[bytes],
    ) -> Ints:
        forms, spellings = zip(*map(spelling.spelled, keys.ids, labels, strict=True), strict=True)
        hashes = np.where(forms, keys.hashes, 0)
        parts = zip(map(_DIGEST.pack, digests), spellings, payloads, strict=True)
        self.log.append([b"".join(map(b"".join, parts))])
        sizes = [list(map(len, each)) for each in (spellings, payloads)]
        return self.extend([labels, status, forms, hashes, *sizes])

    def drop(self, rows: Ints) -> None:
        dropped = self.table.take(rows)
        self.table["status"][rows] = Status.DELETED
        self.count -= len(rows)
        self.dead_bytes += int(_sizes(dropped).sum())
        self.payload_bytes -= int(dropped["payload_size"].sum())

    @property
    def live_bytes(self) -> int:
        return self._end - self.dead_bytes

    def columns(self, first: int = 0) -> list[Ints]:
        return [self.table[name][first:] for name in COLUMNS]

    def having(self, status: Status, first: int = 0) -> Ints:
        return first + np.flatnonzero(self.table["status"][first:] == status)

    def live(self) -> Ints:
        return np.flatnonzero(self.table["status"])

    def compacted(self, log: Log) -> Self:
        """The live rows, in their order, copied into `log`."""
        kept = self.table.take(self.live())
        starts = kept["start"] - DIGEST_BYTES
        ends = starts + _sizes(kept)
        view = memoryview(self.log.view)
        runs = np.setdiff1d(starts, ends, True).tolist(), np.setdiff1d(ends, starts, True).tolist()
        log.append(view[start:end] for start, end in zip(*runs, strict=True))
        records = type(self)(log)
        records.extend([kept[name] for name in COLUMNS])
        return records

    def find(self, keys: Keys) -> Ints:
        """The row of each id, or −1."""
        lowest = np.unique(keys.hashes) << np.uint64(32)
        candidates = [np.zeros(0, np.int64)]
        for run in self._sorted_runs():
            starts = run.searchsorted(lowest)
            counts = run.searchsorted(lowest | _LOW_HALF, "right") - starts
            if total := counts.sum():
                shifts: Ints = starts + counts - counts.cumsum()
                places = np.arange(total) + shifts.repeat(counts)
                candidates.append((run[places] & _LOW_HALF).astype(np.int64))
        rows = np.concatenate(candidates)
        rows = rows[self.table["status"][rows] != Status.DELETED]
        row_of = dict(zip(map(key_of, self.ids(rows)), rows.tolist(), strict=True))
        return np.array([row_of.get(key, -1) for key in keys.keys], np.int64)

    def _sorted_runs(self) -> list[NDArray[np.uint64]]:
        """Each row's hash above its number. A run absorbs those that are not much longer."""
        with self._hashing:
            if len(fresh := self.table[self._hashed :]):
                own = fresh["form"] == spelling.OWN
                hashes = np.where(own, fresh["label"] % spelling.HASH_PRIME, fresh["hash"])
                run = (hashes << 32 | np.arange(self._hashed, len(self.table))).view(np.uint64)
                runs = list(self._runs)
                while runs and len(runs[-1]) <= 8 * len(run):
                    run = np.concatenate([runs.pop(), run])
                run.sort()
                self._runs, self._hashed = [*runs, run], len(self.table)
            return self._runs

    def id_array(self, rows: Ints) -> NDArray[Any]:
        """Integers if every id is its own label, and otherwise objects."""
        if self._forms <= {spelling.OWN}:
            return rows if self.labels_are_rows else self.table["label"][rows]
        ids = self.ids(rows.ravel())
        return np.fromiter(ids, object, len(ids)).reshape(rows.shape)

    def ids(self, rows: Ints) -> list[Any]:
        if self._forms <= {spelling.OWN}:
            return self.id_array(rows).tolist()  # type: ignore[no-any-return]
        found = self.table.take(rows)
        if len(self._forms) == 1:
            return self._ids_of_form(found, *self._forms)
        ids = found["label"].astype(object)
        for form in self._forms - {spelling.OWN}:
            ids[found["form"] == form] = self._ids_of_form(found[found["form"] == form], form)
        return ids.tolist()  # type: ignore[no-any-return]

    def _ids_of_form(self, found: NDArray[Any], form: int) -> list[Any]:
        view, spans = self.log.view, (found["start"].tolist(), found["id_size"].tolist())
        spellings = [view[at : at + size] for at, size in zip(*spans, strict=True)]
        return spelling.read(form, spellings) if spellings else []

    def payloads(self, rows: Ints) -> list[dict[str, Any]]:
        if not self.payload_bytes:
            return [{} for _ in range(len(rows))]
        found, view = self.table.take(rows), self.log.view
        spans = (found["start"] + found["id_size"]).tolist(), found["payload_size"].tolist()
        texts = b",".join([view[at : at + size] or b"{}" for at, size in zip(*spans, strict=True)])
        try:
            return from_json(b"[%b]" % texts)  # type: ignore[no-any-return]
        except ValueError:  # nested deeper, or with longer integers, than the fast parser takes
            return json.loads(b"[%b]" % texts, parse_int=lambda digits: int(Decimal(digits)))  # type: ignore[no-any-return]

    def digests(self, rows: Ints) -> list[int]:
        """0 for the row −1."""
        starts = np.zeros(len(rows), np.int64)
        starts[rows >= 0] = self.table["start"][rows[rows >= 0]]
        view = self.log.view
        return [at and _DIGEST.unpack_from(view, at - DIGEST_BYTES)[0] for at in starts.tolist()]

    def pages(self, rows: Ints) -> Iterator[Ints]:
        """`rows`, in parts whose payloads are small enough to be parsed at once."""
        weights = self.table["payload_size"][rows] + np.int64(_BYTES_AT_ONCE // _ROWS_AT_ONCE)
        page = np.cumsum(weights) // _BYTES_AT_ONCE
        return filter(len, np.split(rows, np.flatnonzero(np.diff(page)) + 1))


def resident_bytes(ids: Sequence[PointId], count: int) -> int:
    """What a point takes in memory beyond its code, judged as `bytes_per_point` judges."""
    rows = bytes_per_point(ids, count) == LABEL_BYTES + DIGEST_BYTES
    plain = rows and all(isinstance(i, int) and i < count for i in ids)
    return LABEL_BYTES + (0 if plain else ROW_BYTES)


def _sizes(rows: NDArray[Any]) -> Ints:
    return rows["id_size"].astype(np.int64) + rows["payload_size"] + DIGEST_BYTES  # type: ignore[no-any-return]
