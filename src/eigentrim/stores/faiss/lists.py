"""An index's codes, each of which is read, added or removed without a pass over the others.

FAISS's own `remove_ids` looks at every id. Here the ids are row numbers, so an array can say
where each code lies.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from eigentrim.arrays import Ints
from eigentrim.stores.faiss.growing import Growing

Codes = NDArray[np.uint8]
"""A row for each vector, as `sa_encode` gives it: its list's number, and then its code."""

_PLACE = np.dtype([("offset", "<u4"), ("list", "<i4")])
"""Seen as one integer, places sort by list."""


class Lists:
    """Those of an IVF index."""

    def __init__(self, index: Any) -> None:
        self._index, self._lists = index, faiss.downcast_InvertedLists(index.invlists)
        self._start(index.nlist, index.coarse_code_size(), index.code_size)

    def _start(self, count: int, prefix: int, code_size: int) -> None:
        self.count, self._prefix, self.code_size = count, prefix, code_size
        self.width = prefix + code_size
        self._places: Growing | None = None

    @property
    def total(self) -> int:
        return self._index.ntotal  # type: ignore[no-any-return]

    def rows(self, at: int) -> Ints:
        """A view, which lasts until the list is resized."""
        size = self._lists.list_size(at)
        return _view(self._lists.get_ids(at), size, np.int64)

    def _codes(self, at: int) -> Codes:
        size = self._lists.list_size(at) * self.code_size
        return _view(self._lists.get_codes(at), size, np.uint8).reshape(-1, self.code_size)

    def _get(self, places: NDArray[Any]) -> Codes:
        codes = np.empty((len(places), self.code_size), np.uint8)
        for at, members in _groups(places["list"]):
            codes[members] = self._codes(at)[places["offset"][members]]
        return codes

    def _put(self, places: NDArray[Any], codes: Codes) -> None:
        for at, members in _groups(places["list"]):
            self._codes(at)[places["offset"][members]] = codes[members]

    def _resize(self, at: int, size: int) -> None:
        self._lists.resize(at, size)

    def _size(self, at: int) -> int:
        return self._lists.list_size(at)  # type: ignore[no-any-return]

    def all_rows(self) -> Ints:
        return np.concatenate([self.rows(at) for at in range(self.count)])

    def rename(self, names: Ints) -> None:
        """Replace the ids, which are in the order of `all_rows`."""
        self._places, start = None, 0
        for rows in map(self.rows, range(self.count)):
            rows[:] = names[start : start + len(rows)]
            start += len(rows)

    @contextmanager
    def named(self, labels: Ints) -> Iterator[None]:
        """For a while, each code's id is its row's label."""
        rows, places = self.all_rows(), self._places
        try:
            self.rename(labels[rows])
            yield
        finally:
            self.rename(rows)
            self._places = places

    def places(self, rows: Ints) -> NDArray[Any]:
        if self._places is None:
            places, held = Growing(_PLACE), list(map(self.rows, range(self.count)))
            sizes = np.fromiter(map(len, held), int)
            _note(places, np.concatenate(held), _places(np.arange(self.count), 0 * sizes, sizes))
            self._places = places
        return self._places.values.take(rows)

    def get(self, rows: Ints) -> Codes:
        places = self.places(rows)
        numbers = places["list"].astype("<i8").view(np.uint8).reshape(-1, 8)
        return np.hstack([numbers[:, : self._prefix], self._get(places)])

    def add(self, rows: Ints, codes: Codes) -> None:
        homes = codes[:, : self._prefix] @ (256 ** np.arange(self._prefix))
        homes = np.minimum(homes, self.count - 1)  # a vector whose distances overflow has none
        order, sizes = np.argsort(homes, kind="stable"), []
        rows, (lists, counts) = rows[order], np.unique(homes, return_counts=True)
        for at, count, end in zip(
            *(a.tolist() for a in (lists, counts, counts.cumsum())), strict=True
        ):
            sizes.append(self._size(at))
            self._resize(at, sizes[-1] + count)
            self.rows(at)[-count:] = rows[end - count : end]
        self._fill(_places(lists, np.array(sizes, int), counts), rows, codes[order, self._prefix :])
        self._index.ntotal += len(rows)

    def remove(self, rows: Ints) -> None:
        """The last codes of each list move into its gaps."""
        if not len(rows):
            return
        places = self.places(rows)
        lists, counts = np.unique(places["list"], return_counts=True)
        sizes = np.fromiter(map(self._size, lists.tolist()), int) - counts
        tails = _places(lists, sizes, counts)
        # Both are in the order of the lists, and each list has as many of one as of the other.
        gone, last = places.view("i8"), tails.view("i8")
        gaps = np.setdiff1d(gone, last).view(_PLACE)
        moving = np.setdiff1d(last, gone).view(_PLACE)
        moved = np.empty(len(gaps), np.int64)
        for at, members in _groups(gaps["list"]):
            held = self.rows(at)
            held[gaps["offset"][members]] = moved[members] = held[moving["offset"][members]]
        self._fill(gaps, moved, self._get(moving))
        # FastScan would OR a code that another program adds into what is left in a freed slot.
        self._put(tails, np.zeros((len(tails), self.code_size), np.uint8))
        for at, size in zip(lists.tolist(), sizes.tolist(), strict=True):
            self._resize(at, size)
        self._index.ntotal -= len(rows)

    def _fill(self, places: NDArray[Any], rows: Ints, codes: Codes) -> None:
        self._put(places, codes)
        if self._places is not None:
            _note(self._places, rows, places)


class OneList(Lists):
    """The codes of a flat index, inside its id map."""

    def __init__(self, index: Any) -> None:
        self._index, self._flat = index, faiss.downcast_index(index.index)
        self._start(1, 0, self._flat.code_size)

    def rows(self, at: int) -> Ints:
        return _view(self._index.id_map.data(), self._flat.ntotal, np.int64)

    def _codes(self, at: int) -> Codes:
        codes = self._flat.codes
        return _view(codes.data(), codes.size(), np.uint8).reshape(-1, self.code_size)

    def _resize(self, at: int, size: int) -> None:
        self._index.id_map.resize(size)
        self._flat.codes.resize(size * self.code_size)
        self._flat.ntotal = size

    def _size(self, at: int) -> int:
        return self._flat.ntotal  # type: ignore[no-any-return]


class BlockLists(Lists):
    """FastScan's, where 32 codes share a block, and two of them each byte."""

    def _get(self, places: NDArray[Any]) -> Codes:
        codes, unpack = (
            np.empty((len(places), self.code_size), np.uint8),
            self._lists.packer.unpack_1_c,
        )
        for code, offset, blocks in self._each(places, codes):
            unpack(blocks, offset, code)
        return codes

    def _put(self, places: NDArray[Any], codes: Codes) -> None:
        pack, codes = self._lists.packer.pack_1_c, np.ascontiguousarray(codes)
        for code, offset, blocks in self._each(places, codes):
            pack(code, offset, blocks)

    def _each(self, places: NDArray[Any], codes: Codes) -> Iterator[tuple[Any, int, Any]]:
        homes = places["list"].tolist()
        blocks = {at: self._lists.get_codes(at) for at in set(homes)}
        offsets = places["offset"].tolist()
        return zip(map(faiss.swig_ptr, codes), offsets, map(blocks.get, homes), strict=True)


def lists_of(index: Any) -> Lists:
    if isinstance(index, faiss.IndexIVFFastScan):
        return BlockLists(index)
    return Lists(index) if isinstance(index, faiss.IndexIVF) else OneList(index)


def _view(pointer: Any, size: int, dtype: type) -> NDArray[Any]:
    return faiss.rev_swig_ptr(pointer, size) if size else np.zeros(0, dtype)


def _places(lists: Ints, starts: Ints, counts: Ints) -> NDArray[Any]:
    """In each list, so many from its start on."""
    places = np.empty(counts.sum(), _PLACE)
    places["list"] = np.repeat(lists, counts)
    shifts: Ints = starts + counts - counts.cumsum()
    places["offset"] = np.arange(len(places)) + shifts.repeat(counts)
    return places


def _note(known: Growing, rows: Ints, places: NDArray[Any]) -> None:
    known.extend(max(0, int(rows.max(initial=-1)) + 1 - len(known.values)))
    known.values.view("i8")[rows] = places.view("i8")


def _groups(homes: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(homes, kind="stable")
    found, starts = np.unique(homes[order], return_index=True)
    ends = [*starts[1:].tolist(), len(order)]
    for at, start, end in zip(found.tolist(), starts.tolist(), ends, strict=False):
        yield at, order[start:end]
