"""Moving applications from a source to its target, and back."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from eigentrim.ids import PointId
from eigentrim.stores.batch import Batch, Difference, ShardKey
from eigentrim.stores.protocols.sources import Source


class Late(NamedTuple):
    """A point that was written in the source while its alias was moving to the target."""

    difference: Difference
    mark: int | None
    """The point's mark in the target before the switch, if that is known."""


class Switch(Protocol):
    """The names that lead to collections on a target's server."""

    target: str
    """The target's real name."""

    def moved(self) -> bool:
        """Whether the name that the target was opened by now leads somewhere else."""

    def table(self) -> dict[str, str]: ...

    def is_collection(self, name: str) -> bool: ...

    def point(self, alias: str, collection: str | None) -> None:
        """Move an alias in one action; None removes it."""

    def mirrored(self) -> bool: ...

    def mirrors(self) -> dict[str, str]:
        """Every target on the server that is mirrored, with its source."""

    def aliases_of(self, collection: str) -> list[str]:
        """Applications' own."""

    @property
    def reopened(self) -> bool:
        """Whether the mirror is on only for a resize, whose originals the source keeps."""

    def mirror(self, source: str | None, reopened: bool = False) -> None:
        """Have applications' clients write to both `source` and the target; None ends that."""

    def await_writers(self) -> None:
        """Wait until every client that writes knows of the last change to the aliases."""

    def settle(self) -> None:
        """Wait until every write that the target has accepted can be read."""

    def watch(self) -> None:
        """From now on, look out for clients that a cut-over would harm."""

    def guard(self, alias: str) -> None:
        """Make sure that a client which does not translate fails, and loses no write in silence."""

    def marks(self, ids: Sequence[PointId], shard_key: ShardKey) -> dict[PointId, int]:
        """A checksum of each of these points that the target holds."""

    def marked_differences(self, batch: Batch) -> tuple[list[Difference], dict[PointId, int]]:
        """`Target.differences`, with the marks of the points that it read."""

    def late(self) -> list[Late]: ...

    def note_late(self, late: list[Late]) -> None: ...

    def source(self) -> Source | None:
        """The target's source, if it is on the same server. It shares the target's connection."""

    @property
    def written(self) -> bool:
        """Whether a user has written to the target directly, outside a cut-over."""

    def mark_written(self) -> None: ...
