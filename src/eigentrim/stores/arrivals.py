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
"""A writer saves once in so many seconds in the long run, and so many times in a row at most."""
_NONE = np.zeros((0, len(Fitness._fields)), np.float32)

_log = logging.getLogger(__name__)


class Arrived(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = 1
    fingerprint: str
    time: float | None = None
    """Of the last save, in seconds since 1970."""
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
        with self._lock:
            self._waiting = np.concatenate([self._waiting, rows[np.isfinite(rows).all(1)]])[
                -WINDOW:
            ]

    def save(self, notes: Notes, transform: Transform, now: bool = False) -> Exception | None:
        """If it is time, or `now`. A failure is given back, since no write may fail for this."""
        with self._lock:
            waited = (time.monotonic() - self._saved) / _SECONDS
            credit = min(self._credit + waited, _BURST)
            due = waited >= 1 or (len(self._waiting) >= self._enough and credit >= 1)
            if not (len(self._waiting) and (now or due)):
                return None
            rows, self._waiting, self._enough = self._waiting, _NONE, _WORTH_SAVING
            self._saved, self._credit = time.monotonic(), max(credit - 1, 0)
        try:
            notes.write(NOTE, record.sealed(_extended(notes, transform, rows)))
        except Exception as error:
            _log.debug("new documents were not noted: %s", type(error).__name__)
            return error
        return None


def _extended(notes: Notes, transform: Transform, rows: Floats) -> Arrived:
    try:
        older = Arrived.read(notes, transform).rows
    except InputError, ValueError:  # it is only a sample, so a damaged one starts afresh
        older = _NONE
    fitness = record.encode(np.concatenate([older, rows])[-WINDOW:], "<f2")
    return Arrived(fingerprint=transform.fingerprint, time=time.time(), fitness=fitness)
