"""The values under one key, as columns. They are read once, and then grow with the records."""

import math
import struct
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigentrim.arrays import Ints, Mask
from eigentrim.stores.faiss.filters import paths, times
from eigentrim.stores.faiss.filters.paths import Path
from eigentrim.stores.faiss.growing import Growing

Route = tuple[Path, ...]
"""The paths of the `nested` conditions around a key, and then its own."""

NULL, BOOLEAN, INTEGER, FLOAT, TEXT, OBJECT, ARRAY = range(7)
INT64 = range(-(2**63), 2**63)

_TYPES = {"owner": "u4", "inner": "?", "kind": "u1", "whole": "i8", "number": "f8"}
_LARGEST = 2**1023


class Field:
    """An entry for each value, and one for each item of a value that is an array.

    owner: the number of its document; inner: it is such an item. By kind, `whole` and `number` are:
    an integer twice; a text's number; an array's length and its nulls; a place's lon and lat.
    """

    owner: NDArray[np.uint32]
    inner: Mask
    kind: NDArray[np.uint8]
    whole: NDArray[np.int64]
    number: NDArray[np.float64]

    def __init__(self, route: Route) -> None:
        self._route, self.rows, self._documents = route, 0, 0
        self._columns = {name: Growing(kind) for name, kind in _TYPES.items()}
        self.texts: dict[str, int] = {}
        self._instants = Growing(np.complex128)
        self.read([])

    def read(self, payloads: list[dict[str, Any]]) -> None:
        """Those of the next rows."""
        documents: list[Any] = payloads
        for path in self._route[:-1]:
            documents = [each for each in paths.values(documents, path)[1] if type(each) is dict]
        owners, values = paths.values(documents, self._route[-1])
        self._add(owners, False, values)
        holders, items = paths.values(values, (...,))
        self._add(owners[holders], True, items)
        self.rows += len(payloads)
        self._documents += len(documents)

    def _add(self, owners: Ints, inner: bool, values: list[Any]) -> None:
        added = (owners + self._documents, inner, *self._entries(values))
        for (name, column), part in zip(self._columns.items(), added, strict=True):
            column.extend(len(values))[:] = part
            setattr(self, name, column.values)

    def _entries(self, values: list[Any]) -> tuple[Any, ...]:
        """Kinds, wholes and numbers. Most fields hold one plain type, and take a shorter way."""
        types, texts = set(map(type, values)), self.texts
        if types <= {str}:
            return TEXT, [texts.setdefault(text, len(texts)) for text in values], math.nan
        if types == {int} and min(values) in INT64 and max(values) in INT64:
            return INTEGER, (wholes := np.array(values, np.int64)), wholes
        return tuple(zip(*map(self._entry, values), strict=True))

    def _entry(self, value: Any) -> tuple[int, int, float]:
        kind = type(value)
        if kind is str:
            return TEXT, self.texts.setdefault(value, len(self.texts)), math.nan
        if kind is int:
            return (INTEGER, value, value) if value in INT64 else (FLOAT, 0, as_float(value))
        if kind is bool:
            return BOOLEAN, value, math.nan
        if _is_null(value):
            return NULL, 0, math.nan
        if kind is float:
            return FLOAT, 0, value
        if kind is list:
            return ARRAY, len(value), sum(map(_is_null, value))
        lon, lat = value.get("lon"), value.get("lat")
        if type(lon) in (int, float) and type(lat) in (int, float):
            return OBJECT, struct.unpack("q", struct.pack("d", as_float(lon)))[0], as_float(lat)
        return OBJECT, 0, math.nan

    def items(self) -> Mask:
        """The entries that are matched: an array stands for its items, but only one level deep."""
        return (self.kind != ARRAY) | self.inner

    def among(self, kind: int, wholes: Iterable[int]) -> Mask:
        wanted = np.fromiter(wholes, np.int64)
        found = self.whole == wanted[0] if len(wanted) == 1 else np.isin(self.whole, wanted)
        return found & (self.kind == kind)

    def texts_where(self, test: Callable[[str], bool]) -> Mask:
        return self.by_text(np.fromiter(map(test, self.texts), bool, len(self.texts)))

    def by_text(self, passing: Mask) -> Mask:
        return np.append(passing, False).take(self.whole, mode="clip") & (self.kind == TEXT)  # type: ignore[no-any-return]

    def instants(self) -> NDArray[np.complex128]:
        """Of each text; NaN if it is no time."""
        fresh = map(times.instant, islice(self.texts, len(self._instants.values), None))
        found = [math.nan if each is None else each for each in fresh]
        self._instants.extend(len(found))[:] = found
        return self._instants.values


def as_float(number: int | float) -> float:
    return float(max(-_LARGEST, min(number, _LARGEST))) if type(number) is int else number


def _is_null(value: Any) -> bool:
    """Qdrant's JSON has no NaN or infinity, and holds null for them."""
    return value is None or (type(value) is float and not math.isfinite(value))
