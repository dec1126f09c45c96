"""The table file: a frame for each save, whose columns take only the bytes that they need."""

import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eigentrim.arrays import Ints
from eigentrim.ids import PointId
from eigentrim.stores.faiss.spelling import Keys, spelled

COLUMNS = ("label", "status", "form", "hash", "id_size", "payload_size")
LABEL_BYTES = DIGEST_BYTES = 8

_COLUMN = struct.Struct("<QqBB")
_LENGTH = struct.Struct("<Q")


class Frame(NamedTuple):
    columns: Sequence[Ints]
    """Of the rows that it adds, in the order of `COLUMNS`."""
    dropped: Ints
    """Earlier rows that it deletes."""
    codes: NDArray[np.uint8]
    """Of its indexed rows, unless the index file has them."""

    def pieces(self) -> Iterator[bytes]:
        yield from map(_packed, (*self.columns, self.dropped))
        yield _LENGTH.pack(self.codes.size) + self.codes.tobytes()


def frames(data: Any) -> Iterator[Frame]:
    at = 0
    while at < len(data):
        columns = []
        for _ in range(len(COLUMNS) + 1):
            count, base, step, width = _COLUMN.unpack_from(data, at)
            at += _COLUMN.size + count * width
            values = np.arange(count) if step else np.zeros(count, np.int64)
            if width:
                raw = np.frombuffer(data, np.uint8, count * width, at - count * width)
                _bytes_of(values)[:, :width] = raw.reshape(count, width)
            values += base
            columns.append(values)
        (size,) = _LENGTH.unpack_from(data, at)
        at += _LENGTH.size + size
        yield Frame(columns[:-1], columns[-1], np.frombuffer(data[at - size : at], np.uint8))


def _packed(column: Ints) -> bytes:
    """Value i is base + step × i + the i-th number of `width` bytes."""
    base = int(column.min()) if len(column) else 0
    values = (column - base).astype("<i8")
    if np.array_equal(values, np.arange(len(values))):
        return _COLUMN.pack(len(values), base, 1, 0)
    width = _width([0, int(values.max())])
    return _COLUMN.pack(len(values), base, 0, width) + _bytes_of(values)[:, :width].tobytes()


def _bytes_of(values: Ints) -> NDArray[np.uint8]:
    return values.view(np.uint8).reshape(-1, 8)


def _width(values: Sequence[int]) -> int:
    return ((max(values) - min(values)).bit_length() + 7) // 8


def bytes_per_point(ids: Sequence[PointId], count: int) -> float:
    """What a point takes beyond its code and payload, judged by some ids in the source's order."""
    if not ids:
        return LABEL_BYTES + DIGEST_BYTES
    labels = [i if isinstance(i, int) and 0 <= i < 2**63 else -2 for i in ids]
    forms, spellings = zip(
        *map(spelled, ids, [n if n >= 0 else 0 for n in labels], strict=True), strict=True
    )
    hashes = np.where(forms, Keys.of(ids).hashes, 0).tolist()
    sizes = list(map(len, spellings))

    def column(values: Sequence[int]) -> int:
        counting = all(a < b for a, b in pairwise(values)) and values[-1] - values[0] < count
        return 0 if counting else _width([*values, min(values) + count - 1])

    own = [label for label in labels if label >= 0]
    columns = _width(forms) + _width(sizes) + (column(hashes) if any(hashes) else 0)
    columns += column(labels) if own else 0
    return LABEL_BYTES + DIGEST_BYTES + columns + sum(sizes) / len(sizes)
