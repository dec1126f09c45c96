"""Searching an index, or some of its rows, with full results however few those are."""

import math
from typing import Any, Protocol

import faiss
import numpy as np

from eigentrim.arrays import Floats, Ints
from eigentrim.stores.faiss import fastscan
from eigentrim.stores.faiss.lists import Lists, lists_of

_NUDGE = np.float32(1e-20)
"""FastScan finds nothing for a query of exactly zero."""
_MOST_GAPS = 1 << 18
"""Between queries and lists, at once; so many stay in the cache."""
_MOST_DECODED_VALUES = 1 << 19
_MOST_COPIED = 1 / 16
"""Up to this share of the rows may get an index of their own."""
_QUERIES_A_COPY, _ROWS_A_QUERY = 10, 500
"""Making it costs about as much as so many searches without it, and one more for so many rows."""
_WIDENING = 1 / 2
"""The nearest of a share s of the points lie further off, so s^−this times the lists are probed."""
_LEAST_MET, _FAR = 0.5, 4
"""Multiples of the share of the rows that those lists would hold, were the rows spread evenly."""


class Scan(Protocol):
    nbytes: int

    def search(self, queries: Floats, limit: int) -> tuple[Floats, Ints]:
        """Distances and rows, as an index gives them."""


def whole(index: Any) -> Scan:
    return _Probing(index, index.nprobe) if isinstance(index, faiss.IndexIVF) else _Flat(index)


def among(index: Any, lists: Lists, rows: Ints, roomy: bool) -> Scan:
    """`rows` increase, and there is at least one. If `roomy`, it may spend memory on speed."""
    if not isinstance(index, faiss.IndexIVF):
        return _Flat(index, rows)
    fewer = len(rows) * index.nlist <= index.nprobe * index.ntotal  # than a search scans
    if fewer and index.nlist > 1 and len(rows) * index.d <= _MOST_DECODED_VALUES:
        return _Decoded(index, lists, rows, roomy)
    widened = math.ceil(index.nprobe * (index.ntotal / len(rows)) ** _WIDENING)
    if len(rows) <= _MOST_COPIED * index.ntotal and isinstance(index, faiss.IndexIVFPQFastScan):
        return _Copying(index, lists, widened, rows)
    return _Sparse(index, widened, _sizes(lists, rows), rows)


def _sizes(lists: Lists, rows: Ints) -> Ints:
    return np.bincount(lists.places(rows)["list"], minlength=lists.count)


class _Flat:
    def __init__(self, index: Any, rows: Ints | None = None) -> None:
        self._index, self._selector, self.nbytes = index, None, 0
        if rows is not None:
            mask = np.zeros(rows[-1] + 1, bool)
            mask[rows] = True
            bits = np.packbits(mask, bitorder="little")
            self._selector, self.nbytes = faiss.IDSelectorBitmap(bits), bits.nbytes

    def search(self, queries: Floats, limit: int) -> tuple[Floats, Ints]:
        # An id map writes to the parameters, so threads cannot share them.
        params = self._selector and faiss.SearchParameters(sel=self._selector)
        return self._index.search(queries, limit, params=params)  # type: ignore[no-any-return]


class _Decoded:
    """With a code or two in each list, floats are faster to scan."""

    def __init__(self, index: Any, lists: Lists, rows: Ints, roomy: bool) -> None:
        self._index, self._codes, self._rows = index, lists.get(rows), np.append(rows, -1)
        self._kept = self._floats() if roomy else None
        self.nbytes = len(rows) * (lists.width + 8 + roomy * 4 * index.d)

    def _floats(self) -> Any:
        floats = faiss.IndexFlat(self._index.d, self._index.metric_type)
        floats.add(self._index.sa_decode(self._codes))
        return floats

    def search(self, queries: Floats, limit: int) -> tuple[Floats, Ints]:
        distances, found = (self._kept or self._floats()).search(queries, limit)
        return distances, self._rows.take(found)


class _Probing(_Flat):
    def __init__(self, index: Any, probes: int, rows: Ints | None = None) -> None:
        super().__init__(index, rows)
        self._count: int = index.nlist
        self._probes, self._coarse = min(probes, self._count), index.quantizer
        self._params = self._parameters(self._probes)
        self._centroids: Floats | None = None
        coarse = faiss.downcast_index(self._coarse)
        if isinstance(coarse, faiss.IndexFlat) and coarse.metric_type == faiss.METRIC_INNER_PRODUCT:
            self._centroids = faiss.rev_swig_ptr(coarse.get_xb(), coarse.ntotal * coarse.d)
            self._centroids = self._centroids.reshape(-1, coarse.d).T

    def _parameters(self, probes: int) -> Any:
        return faiss.SearchParametersIVF(nprobe=probes, sel=self._selector)

    def search(self, queries: Floats, limit: int) -> tuple[Floats, Ints]:
        distances, rows = self._probe(queries, limit, self._probes)
        if -1 in rows[:, -1].tolist():  # the lists that were probed held too few
            short = rows[:, -1] < 0
            distances[short], rows[short] = self._probe(queries[short] + _NUDGE, limit, self._count)
        return distances, rows

    def _probe(self, queries: Floats, limit: int, probes: int) -> tuple[Floats, Ints]:
        return self._scan(queries, limit, *self._nearest(queries, probes))

    def _nearest(self, queries: Floats, probes: int) -> tuple[Floats, Ints]:
        """In any order: keeping a heap, as FAISS does, takes a third of a whole search."""
        if self._centroids is None:
            return self._coarse.search(queries, probes)  # type: ignore[no-any-return]
        if len(queries) == 1:
            gaps = queries.dot(self._centroids)
            lists = gaps.argpartition(-probes)[:, -probes:]
            return gaps.take(lists), lists
        step = max(1, _MOST_GAPS // self._count)
        found = np.empty((len(queries), probes), np.float32)
        lists = np.empty(found.shape, np.int64)
        for at in range(0, len(queries), step):
            gaps, part = queries[at : at + step] @ self._centroids, slice(at, at + step)
            lists[part] = gaps.argpartition(-probes)[:, -probes:]
            found[part] = gaps.take(lists[part] + np.arange(0, gaps.size, self._count)[:, None])
        return found, lists

    def _scan(self, queries: Floats, limit: int, gaps: Floats, lists: Ints) -> tuple[Floats, Ints]:
        count, probes = lists.shape
        distances, rows = np.empty((count, limit), np.float32), np.empty((count, limit), np.int64)
        params = self._params if probes == self._probes else self._parameters(probes)
        asked, *arrays = map(faiss.swig_ptr, (queries, lists, gaps, distances, rows))
        self._index.search_preassigned_c(count, asked, limit, *arrays, False, params)
        return distances, rows


class _Sparse(_Probing):
    """A query that meets too few of the rows lies far from them all, and probes much further."""

    def __init__(self, index: Any, probes: int, sizes: Ints, rows: Ints | None) -> None:
        super().__init__(index, probes, rows)
        self._sizes, self._share = sizes, sizes.sum() * self._probes / self._count
        self._holding = np.where(sizes, np.arange(self._count), -1)
        self.nbytes += 2 * sizes.nbytes

    def _probe(self, queries: Floats, limit: int, probes: int) -> tuple[Floats, Ints]:
        gaps, lists = self._nearest(queries, probes)
        short = self._sizes.take(lists).sum(axis=1) < max(limit, _LEAST_MET * self._share)
        lists = self._holding.take(lists)
        if probes == self._count or not short.any():
            return self._scan(queries, limit, gaps, lists)
        lists[short] = -1
        distances, rows = self._scan(queries, limit, gaps, lists)
        far, step = np.flatnonzero(short), max(1, _MOST_GAPS // self._count)
        for part in np.split(far, range(step, len(far), step)):
            distances[part], rows[part] = self._further(queries[part], limit)
        return distances, rows

    def _further(self, queries: Floats, limit: int) -> tuple[Floats, Ints]:
        gaps, lists = self._coarse.search(queries, self._count)
        sizes = self._sizes.take(lists)
        wanted = (sizes.cumsum(axis=1) - sizes < max(limit, _FAR * self._share)) & (sizes > 0)
        return self._scan(queries, limit, gaps, np.where(wanted, lists, -1))


class _Copying:
    """Once enough queries have come, it searches a copy of the rows, and finds the same sooner."""

    def __init__(self, index: Any, lists: Lists, probes: int, rows: Ints) -> None:
        self._index, self._lists, self._probes, self._rows = index, lists, probes, rows
        self._sizes, self._asked, self._copied = _sizes(lists, rows), 0, False
        self._scan = _Sparse(index, probes, self._sizes, rows)
        blocks = int(np.ceil(self._sizes / 32).sum())
        self.nbytes = self._scan.nbytes + 32 * blocks * lists.code_size + 16 * len(rows)

    def search(self, queries: Floats, limit: int) -> tuple[Floats, Ints]:
        self._asked += len(queries)
        if not self._copied and self._asked >= _QUERIES_A_COPY + len(self._rows) / _ROWS_A_QUERY:
            self._copied, copy = True, fastscan.empty_like(self._index)
            lists_of(copy).add(self._rows, self._lists.get(self._rows))
            self._scan = _Sparse(copy, self._probes, self._sizes, None)
        return self._scan.search(queries, limit)
