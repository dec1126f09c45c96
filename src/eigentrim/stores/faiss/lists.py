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

_PLACE = np.dtype([("list", "i4"), ("offset", "u4")])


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

    def _get(self, at: int, offsets: Ints) -> Codes:
        return self._codes(at)[offsets]

    def _put(self, at: int, offsets: Ints, codes: Codes) -> None:
        self._codes(at)[offsets] = codes

    def _resize(self, at: int, size: int) -> None:
        self._index.ntotal += size - self._lists.list_size(at)
        self._lists.resize(at, size)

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
            places = Growing(_PLACE)
            for at in range(self.count):
                _note(places, self.rows(at), at, np.arange(len(self.rows(at))))
            self._places = places
        return self._places.values.take(rows)

    def get(self, rows: Ints) -> Codes:
        places, codes = self.places(rows), np.empty((len(rows), self.width), np.uint8)
        homes, offsets = places["list"].astype("<i8"), places["offset"]
        codes[:, : self._prefix] = homes.view(np.uint8).reshape(-1, 8)[:, : self._prefix]
        for at, members in _groups(homes):
            codes[members, self._prefix :] = self._get(at, offsets[members])
        return codes

    def add(self, rows: Ints, codes: Codes) -> None:
        homes = codes[:, : self._prefix] @ (256 ** np.arange(self._prefix))
        # A vector whose distances overflow is given no list.
        for at, members in _groups(np.minimum(homes, self.count - 1)):
            size = len(self.rows(at))
            self._resize(at, size + len(members))
            self._fill(at, np.arange(size, size + len(members)), rows[members], codes[members])

    def remove(self, rows: Ints) -> None:
        """The last codes of each list move into its gaps."""
        places = self.places(rows) if len(rows) else np.zeros(0, _PLACE)
        for at, members in _groups(places["list"]):
            gone, held = places["offset"][members], self.rows(at)
            size = len(held) - len(gone)
            last = np.setdiff1d(np.arange(size, len(held)), gone, assume_unique=True)
            self._fill(at, gone[gone < size], held[last], self._get(at, last))
            self._resize(at, size)

    def _fill(self, at: int, offsets: Ints, rows: Ints, codes: Codes) -> None:
        self.rows(at)[offsets] = rows
        self._put(at, offsets, codes[:, -self.code_size :])
        if self._places is not None:
            _note(self._places, rows, at, offsets)


class OneList(Lists):
    """The codes of a flat index, inside its id map."""

    def __init__(self, index: Any) -> None:
        self._index, self._flat = index, faiss.downcast_index(index.index)
        self._start(1, 0, self._flat.code_size)

    def rows(self, at: int) -> Ints:
        return _view(self._index.id_map.data(), self._index.ntotal, np.int64)

    def _codes(self, at: int) -> Codes:
        codes = self._flat.codes
        return _view(codes.data(), codes.size(), np.uint8).reshape(-1, self.code_size)

    def _resize(self, at: int, size: int) -> None:
        self._index.id_map.resize(size)
        self._flat.codes.resize(size * self.code_size)
        self._index.ntotal = self._flat.ntotal = size


class BlockLists(Lists):
    """FastScan's, where 32 codes share a block, and two of them each byte."""

    _SLOTS = np.arange(32)
    _LANES, _SHIFTS = _SLOTS % 8 * 2 + _SLOTS // 8 % 2, (_SLOTS // 16 * 4).astype(np.uint8)

    def _get(self, at: int, offsets: Ints) -> Codes:
        size = -(-self._lists.list_size(at) // 32) * 32 * self.code_size
        blocks = _view(self._lists.get_codes(at), size, np.uint8)
        slots = offsets % 32
        halves = blocks.reshape(-1, 2 * self.code_size, 16)[offsets // 32, :, self._LANES[slots]]
        halves >>= self._SHIFTS[slots, None]
        return halves[:, ::2] & 15 | halves[:, 1::2] << 4  # type: ignore[no-any-return]

    def _put(self, at: int, offsets: Ints, codes: Codes) -> None:
        pack, blocks = self._lists.packer.pack_1_c, self._lists.get_codes(at)
        for code, offset in zip(np.ascontiguousarray(codes), offsets.tolist(), strict=True):
            pack(faiss.swig_ptr(code), offset, blocks)

    def _resize(self, at: int, size: int) -> None:
        """FAISS would OR a code that another program adds into what is left in a freed slot."""
        if size < (held := self._lists.list_size(at)):
            freed = np.arange(size, min(held, size + -size % 32))
            self._put(at, freed, np.zeros((len(freed), self.code_size), np.uint8))
        super()._resize(at, size)


def lists_of(index: Any) -> Lists:
    if isinstance(index, faiss.IndexIVFFastScan):
        return BlockLists(index)
    return Lists(index) if isinstance(index, faiss.IndexIVF) else OneList(index)


def _view(pointer: Any, size: int, dtype: type) -> NDArray[Any]:
    return faiss.rev_swig_ptr(pointer, size) if size else np.zeros(0, dtype)


def _note(places: Growing, rows: Ints, at: int, offsets: Ints) -> None:
    places.extend(max(0, int(rows.max(initial=-1)) + 1 - len(places.values)))
    places.values["list"][rows], places.values["offset"][rows] = at, offsets


def _groups(homes: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(homes, kind="stable")
    found, starts = np.unique(homes[order], return_index=True)
    ends = [*starts[1:].tolist(), len(order)]
    for at, start, end in zip(found.tolist(), starts.tolist(), ends, strict=False):
        yield at, order[start:end]
