"""A bounded, uniform sample of the queries that a collection gets, on disk.

Each query draws a random priority, and those with the lowest are kept. So any number of
processes, and of restarts, add up to one uniform sample, and most queries cost one comparison.
"""

import atexit
import json
import logging
import random
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eigentrim.arrays import Floats
from eigentrim.errors import InputError, some

MOST_QUERIES = 5000
"""For each vector of each collection."""
FLUSH_SECONDS = 2.0
_FILE = "queries.sqlite"
_FORMAT = 1
_MOST_REQUEST_CHARACTERS = 1 << 16
_SCHEMA = """
CREATE TABLE IF NOT EXISTS queries (
    name TEXT, priority REAL, vector BLOB, request TEXT, PRIMARY KEY (name, priority)
)"""

_log = logging.getLogger(__name__)


class Asked(NamedTuple):
    """What came with a query vector. The filter and the parameters are in Qdrant's JSON form."""

    limit: int = 10
    filter: dict[str, Any] | None = None
    params: dict[str, Any] | None = None


class Recorder:
    def __init__(self, folder: str | Path) -> None:
        self._folder = Path(folder).expanduser().resolve()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._waiting: dict[tuple[str, str], list[tuple[float, bytes, str]]] = defaultdict(list)
        self._bars: dict[tuple[str, str], float] = {}
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._timer: threading.Timer | None = None
        self._draw = random.SystemRandom().random  # an application may seed or fork the other
        atexit.register(self.flush)

    def offer(self, collection: str, name: str, query: Callable[[], tuple[Floats, Asked]]) -> None:
        """`name` is the vector's. `query` is called only for one that is kept."""
        key, priority = (collection, name), self._draw()
        if (
            priority >= self._bars.get(key, 1)
            or Path(collection).name != collection
            or collection == ".."
        ):
            return
        vector, asked = query()
        if len(request := json.dumps(asked._asdict())) > _MOST_REQUEST_CHARACTERS:
            return
        with self._lock:
            waiting = self._waiting[key]
            waiting.append((priority, vector.astype("<f4").tobytes(), request))
            if len(waiting) >= 2 * MOST_QUERIES:
                waiting[:] = sorted(waiting)[:MOST_QUERIES]
                self._bars[key] = waiting[-1][0]
            if self._timer is None or not self._timer.is_alive():
                self._timer = threading.Timer(FLUSH_SECONDS, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> None:
        with self._writing:
            with self._lock:
                waiting, self._waiting, self._timer = self._waiting, defaultdict(list), None
            for (collection, name), rows in waiting.items():
                try:
                    self._bars[collection, name] = _add(self._folder / collection, name, rows)
                except (OSError, ValueError, sqlite3.Error) as error:  # never fail a search for it
                    _log.warning("cannot record the queries of %r: %s", collection, error)

    def close(self) -> None:
        atexit.unregister(self.flush)
        self.flush()


def _add(folder: Path, name: str, rows: list[tuple[float, bytes, str]]) -> float:
    """The priority that a query must be under from now on."""
    folder.mkdir(0o700, exist_ok=True)
    (path := folder / _FILE).touch(0o600)  # SQLite gives its journal the same permissions
    with closing(sqlite3.connect(path, timeout=30)) as database, database:
        if database.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
            raise ValueError("a newer eigentrim made this recording")
        database.execute(f"PRAGMA user_version = {_FORMAT}")
        database.execute(_SCHEMA)
        added = [(name, *row) for row in rows]
        database.executemany("INSERT OR IGNORE INTO queries VALUES (?, ?, ?, ?)", added)
        first_out = database.execute(
            "SELECT priority FROM queries WHERE name = ? ORDER BY priority LIMIT 1 OFFSET ?",
            (name, MOST_QUERIES),
        ).fetchone()
        bar: float = first_out[0] if first_out else 1.0
        database.execute("DELETE FROM queries WHERE name = ? AND priority >= ?", (name, bar))
    return bar


def is_recording(path: str | Path) -> bool:
    return (Path(path) / _FILE).is_file()


def recorded_names(path: str | Path) -> list[str]:
    """Those of the vectors that were searched."""
    return [row[0] for row in _selected(path, "SELECT DISTINCT name FROM queries ORDER BY name")]


def read_recording(
    path: str | Path, name: str | None = None, latest: int | None = None
) -> tuple[Floats, list[Asked]]:
    """The queries of the vector called `name`, or of the only one that was searched.

    Or so many of the `latest` that were kept, newest first.
    """
    names = recorded_names(path)
    if name is None and len(names) == 1:
        name = names[0]
    if name not in names:
        raise InputError(
            f"{path} has queries for the vectors {some(names) or 'none'}; choose with --vector"
        )
    query = "SELECT vector, request FROM queries WHERE name = ? ORDER BY "
    order = "priority" if latest is None else "rowid DESC LIMIT ?"
    rows = _selected(path, query + order, name, *([] if latest is None else [latest]))
    size = Counter(len(vector) for vector, _ in rows).most_common(1)[0][0]  # an encoder may change
    vectors, requests = zip(*(row for row in rows if len(row[0]) == size), strict=True)
    try:
        matrix = np.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), -1)
        return matrix, [Asked(**json.loads(request)) for request in requests]
    except (ValueError, TypeError) as error:
        raise InputError(f"the recording {path} is damaged: {error}") from error


def _selected(path: str | Path, query: str, *values: object) -> list[Any]:
    address = f"{(Path(path) / _FILE).resolve().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=30)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
                raise InputError(f"a newer eigentrim recorded {path}; upgrade this one")
            return database.execute(query, values).fetchall()
    except sqlite3.Error as error:
        raise InputError(f"the recording {path} cannot be read: {error}") from error
