"""Moving applications from a source to its target, and back."""

from typing import Protocol

from eigentrim.stores.protocols.sources import Source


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

    def mirror(self, source: str | None) -> None:
        """Have applications' clients write to `source` and sync the target; None ends that."""

    def source(self) -> Source | None:
        """The target's source, if it is on the same server. It shares the target's connection."""

    @property
    def written(self) -> bool:
        """Whether a user has written to the target directly, outside a cut-over."""

    def mark_written(self) -> None: ...
