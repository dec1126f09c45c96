"""Looking after a compressed collection that is in use."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from eigentrim.arrays import Floats
from eigentrim.ids import PointId
from eigentrim.transform import Transform


class Notes(Protocol):
    """Named texts that are kept with a collection, apart from its points and its writers' locks."""

    def read(self, name: str) -> str | None: ...

    def write(self, name: str, text: str) -> None:
        """A reader gets all of the old text or all of the new, wherever the writer dies."""


class Stored(NamedTuple):
    """Points as the index sees them: it ranks by projected query · vector + bias."""

    ids: list[PointId]
    vectors: Floats
    bias: Floats


class Ranking(NamedTuple):
    ids: list[PointId]
    scores: list[float]
    """Native ones."""


class Tunable(Protocol):
    transform: Transform

    @property
    def migrated(self) -> Transform:
        """The transform as it was before any revision."""

    @property
    def notes(self) -> Notes: ...

    def follow(self) -> None:
        """Take up the newest revision now. Searches do so by themselves, within seconds."""

    def arrived(self, vectors: Floats) -> None:
        """Note documents that a user has written, for `drift`. It never fails."""

    def note_arrivals(self) -> None:
        """Save what `arrived` still holds back."""

    def stored(self, ids: Sequence[PointId]) -> Stored:
        """Those of the points that have a vector."""

    def tried(
        self, transform: Transform, queries: Floats, limit: int, alone: bool = False
    ) -> list[Ranking]:
        """What a search would find with that query side; if `alone`, with no full-size copy."""
