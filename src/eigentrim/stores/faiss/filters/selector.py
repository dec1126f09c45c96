"""Which rows pass a filter. The fields that were read, and the last answers, are kept."""

import threading
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json, to_json

from eigentrim.arrays import Ints
from eigentrim.errors import InputError
from eigentrim.stores.faiss.engine import Engine
from eigentrim.stores.faiss.filters.conditions import Compiler, Scope
from eigentrim.stores.faiss.filters.fields import Field, Route
from eigentrim.stores.faiss.records import Records, Status
from eigentrim.stores.faiss.scans import Scan

_MOST_FIELDS = 64
_MOST_BYTES, _BYTES_OF_ANY = 128 << 20, 1024


class Selection(NamedTuple):
    indexed: int
    zeros: Ints
    scan: Scan | None
    """None where it would leave out none of the indexed rows, or all."""


class Selector:
    """For searches in many threads at once."""

    def __init__(self, records: Records, vector: str) -> None:
        self._records, self._vector = records, vector
        self._fields: dict[Route, Field] = {}
        self._selections: dict[bytes, Selection] = {}
        self._bytes, self._lock = 0, threading.RLock()

    def forget_answers(self) -> None:
        self._selections, self._bytes = {}, 0

    def selection(self, where: Any, engine: Engine) -> Selection:
        text = _as_json(where)
        if found := self._selections.get(text):
            return found
        with self._lock:
            if text not in self._selections:
                rows = self._passing(text)
                status = self._records.table["status"][rows]
                indexed = rows[status == Status.INDEXED]
                some, roomy = 0 < len(indexed) < engine.lists.total, 2 * self._bytes < _MOST_BYTES
                scan = engine.among(indexed, roomy) if some else None
                self._keep(text, Selection(len(indexed), rows[status == Status.ZERO], scan))
            return self._selections[text]

    def rows(self, where: Any) -> Ints:
        with self._lock:
            rows = self._passing(_as_json(where))
        return rows[self._records.table["status"][rows] != Status.DELETED]  # type: ignore[no-any-return]

    def _keep(self, text: bytes, selection: Selection) -> None:
        self._bytes += _weight(text, selection)
        while self._bytes > _MOST_BYTES and self._selections:
            oldest = next(iter(self._selections))
            self._bytes -= _weight(oldest, self._selections.pop(oldest))
        self._selections[text] = selection

    def _passing(self, text: bytes) -> Ints:
        """Deleted rows too."""
        compiler, records = Compiler(self._vector), self._records
        try:
            given = from_json(text)
        except ValueError as error:
            raise InputError(f"the filter is nested too deeply, or is not JSON: {error}") from error
        condition = compiler.filter(given)
        # They are taken out while they are read, so that an interruption leaves none half done.
        fields = {
            r: self._fields.pop(r) if r in self._fields else Field(r) for r in compiler.routes
        }
        starts = sorted({field.rows for field in fields.values()} | {len(records.table)})
        for start, end in pairwise(starts):
            behind = [field for field in fields.values() if field.rows == start]
            for payloads in map(records.payloads, records.pages(np.arange(start, end))):
                for field in behind:
                    field.read(payloads)
        passing = condition(Scope(fields, records, len(records.table)))
        self._fields = dict([*self._fields.items(), *fields.items()][-_MOST_FIELDS:])
        return np.flatnonzero(passing)


def _as_json(where: Any) -> bytes:
    """qdrant-client's models are pydantic's, so this needs nothing from it."""
    try:
        return to_json(where, by_alias=True, exclude_none=True, fallback=_from_numpy)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"a filter is a qdrant-client Filter, or its JSON form: {error}"
        ) from error


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def _weight(text: bytes, selection: Selection) -> int:
    scan = selection.scan.nbytes if selection.scan else 0
    return _BYTES_OF_ANY + len(text) + selection.zeros.nbytes + scan
