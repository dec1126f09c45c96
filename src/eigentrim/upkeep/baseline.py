"""The queries that `drift` compares new ones with: the last that `retune` saw, or the fit's."""

from pydantic import BaseModel, ConfigDict

from eigentrim.arrays import Floats
from eigentrim.fitting import profiles
from eigentrim.labels import LabeledQueries
from eigentrim.recording import read_recording
from eigentrim.stores.protocols.tuning import Tunable
from eigentrim.transform import record

_NOTE = "queries"
_LATEST = 1000


class _Baseline(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = 1
    fingerprint: str
    queries: record.Profile | None


def read(index: Tunable) -> record.Profile | None:
    if (text := index.notes.read(_NOTE)) is not None:
        found = record.unsealed(_Baseline, text, "the note of earlier queries")
        if found.fingerprint == index.transform.fingerprint:
            return found.queries
    return index.transform.fit.queries


def recent(queries: LabeledQueries) -> Floats:
    """A recording samples its whole life, which would hide a change. Its newest come first."""
    if queries.recording is None:
        return queries.vectors
    return read_recording(queries.recording, queries.recorded_vector, _LATEST)[0]


def keep(index: Tunable, queries: LabeledQueries) -> None:
    profile = profiles.of_queries(index.transform, recent(queries))
    baseline = _Baseline(fingerprint=index.transform.fingerprint, queries=profile)
    index.notes.write(_NOTE, record.sealed(baseline))
