"""Creating a compressed collection, and keeping it equal to its source."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, runtime_checkable

from eigentrim.arrays import Floats
from eigentrim.ids import PointId
from eigentrim.recording import Asked
from eigentrim.stores.batch import Batch, Difference
from eigentrim.stores.codecs import Codec, Codecs, Coder
from eigentrim.stores.protocols.searching import Hit, Index
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.protocols.switching import Switch
from eigentrim.stores.state import State
from eigentrim.transform import Transform


class Server(Protocol):
    """What a server does for a target: it keeps settings, and indexes in the background."""

    def loading(self, source: Source, bulk: bool) -> AbstractContextManager[None]:
        """Give the target the source's settings; `bulk` relaxes some of them until the end."""

    def setting_differences(self, source: Source) -> list[str]: ...

    def await_index(self) -> None:
        """Have the codes and the graph built, even where the server would put that off."""

    def search_as(self, queries: Floats, asked: Asked) -> list[list[Hit]]:
        """What the application would get with this limit, filter and search parameters."""

    def under_other_keys(self, source: Source) -> Iterator[list[Difference]]:
        """The target's points under shard keys that the source lacks, which no range covers."""

    def most_hits(self) -> int | None:
        """The largest limit that a search may have, if there is one."""

    def further(self, source: Source) -> Sequence[tuple[Source, Target]]:
        """Both sides again for each further vector that is compressed, to be searched only."""

    def searched_as(self, vector: str) -> Target | None:
        """The target again, for the compressed vector that applications know by this name."""

    def originals(self) -> Source | None:
        """The target with its own full-size copy of this vector, or else its source's, wherever
        that is still the one that it holds. None if the server has neither."""

    def sibling(self, name: str) -> Target | None:
        """Another compressed collection on the same server, if `name` is one."""


class Target(Index, Protocol):
    """A compressed collection, as its migration sees it."""

    threads: int
    id_order: str | None
    """Where this is its source's too, a range of ids can be compared whole, extras included."""

    @property
    def server(self) -> Server | None: ...

    @property
    def switch(self) -> Switch | None: ...

    def exclusive(self) -> AbstractContextManager[None]:
        """Keep other runs out, and bring `state` up to date."""

    def revising(self) -> AbstractContextManager[None]:
        """Keep others from revising the transform. Searches and writes go on."""

    def checkpoint(self, state: State) -> None:
        """Make the writes so far, and then `state`, durable."""

    def in_use(self) -> str | None:
        """Why the target may hold writes that its source lacks, if it may."""

    def differences(self, batch: Batch) -> list[Difference]: ...

    def ids(self) -> Iterator[list[PointId]]: ...


class Destination(Protocol):
    """Where a target is, or will be."""

    name: str
    address: str | None

    @property
    def codecs(self) -> Codecs: ...

    def open(self, follow: bool = False) -> Target | None:
        """None if nothing is there. Anything that eigentrim did not write is an error.

        An alias is resolved once, unless requests are to `follow` it when it moves.
        """

    def check(self, source: Source, codec: Codec) -> list[str]:
        """Refuse what cannot be carried here; describe what will be."""

    def create(self, source: Source, transform: Transform, coder: Coder, state: State) -> Target:
        """Create the target, or open the one that another run has just created."""

    def close(self) -> None: ...


class Compression(NamedTuple):
    source: Source
    transform: Transform
    coder: Coder


@runtime_checkable
class HoldsSeveral(Protocol):
    """A destination whose points may have more than one compressed vector."""

    def create_several(self, compressions: Sequence[Compression], state: State) -> Target:
        """The sources are one collection, each with another of its vectors."""
