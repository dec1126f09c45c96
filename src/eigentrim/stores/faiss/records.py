"""Ids and payloads, in SQLite files that never change once they are saved.

Changes go into a new file that shadows the older ones. On saving it absorbs those that are not
much larger, so there are few files, and a small change never rewrites a large one.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from eigentrim.ids import PointId, key_of

_PLACEHOLDERS = 8192
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE records (
        label INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, id, payload BLOB,
        digest INTEGER, status INTEGER NOT NULL
    );
    CREATE INDEX zeros ON records (label) WHERE status = 2;
"""


class Status(IntEnum):
    DELETED = 0
    """The record stays, so that its label is never given to another id."""
    INDEXED = 1
    ZERO = 2
    """L2 would rank a zero vector among close unit vectors, so it is kept out of the index."""
    NO_VECTOR = 3


class Record(NamedTuple):
    label: int
    key: str
    id: PointId | bytes
    payload: bytes | None
    digest: int
    status: int

    @property
    def point_id(self) -> PointId:
        return from_column(self.id)

    def members(self) -> dict[str, Any]:
        return dict(from_json(self.payload)) if self.payload else {}


def digests_of(records: Sequence[Record | None]) -> list[int]:
    return [record.digest if record else 0 for record in records]


def to_column(point_id: PointId) -> PointId | bytes:
    """SQLite's integers end at 2^63, so larger ones are kept as a blob of digits."""
    if isinstance(point_id, int) and not -(2**63) <= point_id < 2**63:
        return str(point_id).encode()
    return point_id


def from_column(stored: PointId | bytes) -> PointId:
    return int(stored) if isinstance(stored, bytes) else stored


class Records:
    def __init__(self, paths: Sequence[Path], next_label: int) -> None:
        self.next_label = next_label
        self._files = [(path, _read_only(path)) for path in paths]  # newest first
        self._draft = False
        self._lock = threading.Lock()

    def by_key(self, keys: Sequence[str]) -> dict[str, Record]:
        return {key: Record(*row[1:]) for key, row in self._find("key", "*", keys).items()}

    def by_label(self, labels: Sequence[int]) -> dict[int, tuple[Any, ...]]:
        """Label -> (label, id column, payload)."""
        return self._find("label", "id, payload", labels)

    def by_id(self, ids: Sequence[PointId]) -> list[Record | None]:
        keys = list(map(key_of, ids))
        return list(map(self.by_key(keys).get, keys))

    def labels(self, ids: list[PointId], keys: list[str], old: dict[str, Record]) -> list[int]:
        """An id keeps its label for good. An integer is its own label, if that is free."""
        own = {i for i in ids if isinstance(i, int) and 0 <= i < 2**63}
        own -= self.by_label(list(own)).keys()
        needed = sum(key not in old and i not in own for i, key in zip(ids, keys, strict=True))
        spare: list[int] = []
        while len(spare) < needed:
            offered = range(self.next_label, self.next_label + needed - len(spare))
            taken = self.by_label(offered)
            spare += [label for label in offered if label not in taken and label not in own]
            self.next_label = offered.stop
        fresh = iter(spare)
        return [
            old[key].label if key in old else int(i) if i in own else next(fresh)
            for i, key in zip(ids, keys, strict=True)
        ]

    def zeros(self) -> set[int]:
        with self._lock:
            query = f"SELECT label FROM records WHERE status = {Status.ZERO.value}"
            ever = [label for _, db in self._files for (label,) in db.execute(query)]
        latest = self._find("label", "status", ever)
        return {label for label, status in latest.values() if status == Status.ZERO}

    def ids(self) -> Iterator[list[PointId]]:
        for at, (_, db) in enumerate(self._files):
            cursor = db.execute("SELECT label, id FROM records WHERE status > 0")
            while rows := cursor.fetchmany(_PLACEHOLDERS):
                shadowed = self._find("label", "status", [row[0] for row in rows], newest=at)
                yield [from_column(stored) for label, stored in rows if label not in shadowed]

    def put(self, records: Sequence[Record], new_path: Callable[[], Path]) -> None:
        with self._lock:
            if not self._draft:
                path = new_path()
                db = sqlite3.connect(path, check_same_thread=False)
                self._files.insert(0, (path, db))
                self._draft = True
                db.executescript(_SCHEMA)
            self._files[0][1].executemany("REPLACE INTO records VALUES (?,?,?,?,?,?)", records)

    def seal(self) -> list[Path]:
        """Finish the draft, and name the files that now hold everything, newest first."""
        with self._lock:
            if self._draft:
                path, db = self._files[0]
                db.commit()
                while len(self._files) > 1 and _size(self._files[1][1]) <= 2 * _size(db):
                    older = self._files.pop(1)[1]
                    rows = older.execute("SELECT * FROM records")
                    db.executemany("INSERT OR IGNORE INTO records VALUES (?,?,?,?,?,?)", rows)
                    db.commit()
                    older.close()
                db.close()
                self._files[0], self._draft = (path, _read_only(path)), False
            return [path for path, _ in self._files]

    def close(self) -> None:
        for _, db in self._files:
            db.close()

    def _find(
        self, column: str, fields: str, wanted: Sequence[Any], newest: int | None = None
    ) -> dict[Any, tuple[Any, ...]]:
        found: dict[Any, tuple[Any, ...]] = {}
        with self._lock:
            for _, db in self._files[:newest]:
                if found:
                    wanted = [value for value in wanted if value not in found]
                for at in range(0, len(wanted), _PLACEHOLDERS):
                    part = wanted[at : at + _PLACEHOLDERS]
                    marks = ",".join("?" * len(part))
                    query = f"SELECT {column}, {fields} FROM records WHERE {column} IN ({marks})"
                    found.update({row[0]: row for row in db.execute(query, part)})
        return found


def _read_only(path: Path) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?immutable=1"
    db = sqlite3.connect(uri, uri=True, check_same_thread=False, cached_statements=16)
    db.execute("PRAGMA mmap_size = 134217728")
    return db


def _size(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA page_count").fetchone()[0])
