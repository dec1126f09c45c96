"""What writers keep for `drift`: the `Fitness` of the latest documents, and never their vectors."""

import logging
import random
import threading
import time
from contextlib import suppress
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.stores.protocols.tuning import Notes
from eigentrim.transform import Transform, record
from eigentrim.transform.fitness import Fitness

NOTE = "arrivals"
WINDOW = 1000
_PER_WRITE = 250
_WORTH_SAVING = 32
_SECONDS, _BURST = 10.0, 16
"""A writer saves once in so many seconds in the long run, and so many times in a row at most. On a
server that goes for all writers together, too."""
_NONE = np.zeros((0, len(Fitness._fields)), np.float32)

_log = logging.getLogger(__name__)


class Arrived(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = 1
    fingerprint: str
    time: float | None = None
    """Of the last save, in seconds since 1970."""
    credit: float = _BURST
    """How many more saves might have followed that one at once."""
    fitness: str = ""
    """A row of float16 values for each document, oldest first."""

    @classmethod
    def read(cls, notes: Notes, transform: Transform) -> Self:
        text = notes.read(NOTE)
        found = None if text is None else record.unsealed(cls, text, "the note of new documents")
        ours = found is not None and found.fingerprint == transform.fingerprint
        return found if found and ours else cls(fingerprint=transform.fingerprint)

    @property
    def rows(self) -> Floats:
        return record.decode(self.fitness, "<f2", (-1, _NONE.shape[1])).astype(np.float32)


class Arrivals:
    """One writer's. Of two that save at once one may be lost, which only thins the sample."""

    def __init__(self) -> None:
        self._lock, self._waiting = threading.Lock(), _NONE
        self._saved, self._credit = time.monotonic(), float(_BURST)
        # At random, so that writers that live for a single document are sampled too.
        self._enough = random.SystemRandom().randint(1, _WORTH_SAVING)

    def __reduce__(self) -> tuple[type[Arrivals], tuple[()]]:
        """Another process is another writer."""
        return Arrivals, ()

    def add(self, transform: Transform, vectors: Floats) -> None:
        some, rows = vectors[:: -(-len(vectors) // _PER_WRITE) or 1], _NONE
        with np.errstate(all="ignore"), suppress(ValueError):  # a custom matrix may be singular
            rows = np.stack(Fitness.of(transform, some), axis=1)
        rows = rows[np.isfinite(rows).all(axis=1)]
        with self._lock:
            self._waiting = np.concatenate([self._waiting, rows])[-WINDOW:]

    def take(self, now: bool) -> Floats | None:
        """The rows that wait, if it is time to save them, or `now`."""
        with self._lock:
            waited = (time.monotonic() - self._saved) / _SECONDS
            credit = min(self._credit + waited, _BURST)
            due = waited >= 1 or (len(self._waiting) >= self._enough and credit >= 1)
            if not (len(self._waiting) and (now or due)):
                return None
            rows, self._waiting, self._enough = self._waiting, _NONE, _WORTH_SAVING
            self._saved, self._credit = time.monotonic(), max(credit - 1, 0)
            return rows

    def put_back(self, rows: Floats) -> None:
        """For a later turn."""
        with self._lock:
            self._waiting, self._credit = np.concatenate([rows, self._waiting])[-WINDOW:], 0

    def write(self, notes: Notes, transform: Transform, rows: Floats, rationed: bool) -> None:
        """If `rationed`, only where all writers together have not saved too often."""
        try:
            older = Arrived.read(notes, transform)
            kept = older.rows
        except InputError, ValueError:  # it is only a sample, so a damaged one starts afresh
            older, kept = Arrived(fingerprint=transform.fingerprint), _NONE
        # Either way, or one writer's fast clock would silence the others.
        credit = min(older.credit + abs(time.time() - (older.time or 0)) / _SECONDS, _BURST)
        if rationed and credit < 1:
            self.put_back(rows)
            return
        newer = Arrived(
            fingerprint=transform.fingerprint,
            time=time.time(),
            credit=max(credit - 1, 0),
            fitness=record.encode(np.concatenate([kept, rows])[-WINDOW:], "<f2"),
        )
        notes.write(NOTE, record.sealed(newer))

    def save(self, notes: Notes, transform: Transform, now: bool = False) -> None:
        """If it is time, or `now`. No write may fail for this."""
        try:
            if (rows := self.take(now)) is not None:
                self.write(notes, transform, rows, rationed=False)
        except Exception as error:
            _log.debug("new documents were not noted: %s", type(error).__name__)
