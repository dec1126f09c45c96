"""What a target remembers of the migration that made it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from eigentrim.ids import PointId
from eigentrim.stores.batch import Slice
from eigentrim.transform.record import FORMAT

Phase = Literal["copying", "ready", "switching", "live"]


class Origin(BaseModel):
    """Enough to know the source again from another machine, under another path or address."""

    model_config = ConfigDict(frozen=True)

    collection: str | None
    """A Qdrant collection's real name; None for a file or an array."""
    vector: str
    same_server: bool
    count: int
    witnesses: tuple[tuple[PointId, int], ...]
    """A few ids, each with the digest of its vector."""


class State(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    origin: Origin
    request: str
    """A digest of the arguments that chose the transform and the codec."""
    phase: Phase = "copying"
    slices: tuple[Slice, ...] = ()
    alias: str | None = None
    previous: str | None = None
    """Where the alias pointed before the cut-over."""
