"""Saving notes of new documents in a collection's metadata, at no cost to writes or a cluster.

A change of metadata goes through consensus, which points do not: with no quorum it hangs for ten
seconds while they are written at once. So it never happens on a write's own time.
"""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from qdrant_client import models

from eigentrim.arrays import Floats
from eigentrim.stores.arrivals import Arrivals
from eigentrim.stores.qdrant.failures import Denied, kind_of
from eigentrim.stores.qdrant.layout import Layout
from eigentrim.stores.qdrant.notes import MetadataNotes
from eigentrim.stores.qdrant.settings import dense_vectors

Wait = Callable[[float], object]
"""Waits for some work to end, for at most so many seconds."""
CLOSING_SECONDS = 2.0
_AFTER_FAILURE, _AFTER_DENIAL = 60.0, 3600.0
_SETTLED = (models.ReplicaState.ACTIVE, models.ReplicaState.LISTENER, models.ReplicaState.DEAD)

_log = logging.getLogger(__name__)


class Noted(Protocol):
    embedded: bool

    def compressed(self, name: str) -> models.CollectionInfo | None:
        """The collection's description, if it has eigentrim's metadata."""

    def shards(self, name: str) -> models.CollectionClusterInfo: ...

    def set_metadata(self, name: str, entries: dict[str, Any]) -> None: ...

    def aside(self, work: Callable[[], None]) -> Wait:
        """Start `work`, which may ask the server things, while the caller goes on."""


class Noter:
    """One writer's notes on one compressed vector. It saves once at a time, and never raises."""

    def __init__(self) -> None:
        self._arrivals = Arrivals()
        self._wait: Wait = lambda _: None
        self._resting = self._saving = float("-inf")
        """Until when. A save that is cut off, as by a fork, never says that it ended."""

    def __reduce__(self) -> tuple[type[Noter], tuple[()]]:
        """Another process is another writer."""
        return Noter, ()

    def add(self, server: Noted, name: str, layout: Layout, vectors: Floats) -> None:
        if time.monotonic() > self._resting:
            self._arrivals.add(layout.migrated or layout.transform, vectors)
            self._start(server, name, layout, now=False)

    def flush(self, server: Noted, name: str, layout: Layout) -> None:
        self._wait(CLOSING_SECONDS)
        if self._start(server, name, layout, now=True):
            self._wait(CLOSING_SECONDS)

    def _start(self, server: Noted, name: str, layout: Layout, now: bool) -> bool:
        if time.monotonic() < max(self._saving, self._resting):
            return False
        if (rows := self._arrivals.take(now)) is None:
            return False
        self._saving = time.monotonic() + _AFTER_FAILURE
        try:
            self._wait = server.aside(partial(self._save, server, name, layout, rows))
        except RuntimeError:  # no thread can start, as when Python is exiting
            return False
        return True

    def _save(self, server: Noted, name: str, layout: Layout, rows: Floats | None) -> None:
        try:
            while rows is not None:
                self._write(server, name, layout, rows)
                rows = self._arrivals.take(now=False)  # those that came meanwhile
        except Exception as error:
            _log.debug("new documents were not noted: %s", type(error).__name__)
            rest = _AFTER_DENIAL if kind_of(error) is Denied else _AFTER_FAILURE
            self._resting = time.monotonic() + rest
        finally:
            self._saving = float("-inf")

    def _write(self, server: Noted, name: str, layout: Layout, rows: Floats) -> None:
        info = server.compressed(name)
        if info is None or layout.stored not in dense_vectors(info):
            return  # the name is another collection's now
        held, transform = info.config.metadata or {}, layout.migrated or layout.transform
        notes = MetadataNotes(layout.notes, lambda: held, partial(server.set_metadata, name))
        if server.embedded or _is_settled(server.shards(name)):
            self._arrivals.write(notes, transform, rows, rationed=not server.embedded)
        else:
            self._arrivals.put_back(rows)


def _is_settled(shards: models.CollectionClusterInfo) -> bool:
    """A peer holds the collection's settings for as long as it loads a shard. A change of metadata
    would wait for that, with the peer's consensus and its searches queued behind it."""
    states = [s.state for s in shards.local_shards] + [s.state for s in shards.remote_shards]
    return not shards.shard_transfers and all(state in _SETTLED for state in states)
