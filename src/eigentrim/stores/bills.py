"""What a whole collection costs on a server, as it is and as it could be."""

from typing import Any, NamedTuple, Protocol, Self

from pydantic import BaseModel, ConfigDict, computed_field

from eigentrim.arrays import Floats
from eigentrim.ids import PointId
from eigentrim.recording import Asked
from eigentrim.stores.codecs import Codec, Codecs

RAM_PRICE = 10
"""The bytes of disk that a byte of RAM is taken to cost."""


class Usage(BaseModel):
    """Bytes. RAM is what the server pins, and the files that it needs cached to search at speed."""

    model_config = ConfigDict(frozen=True)

    ram: int = 0
    disk: int = 0

    @classmethod
    def of(cls, size: float, in_ram: bool) -> Self:
        return cls(ram=round(size) if in_ram else 0, disk=round(size))

    def __add__(self, other: Usage) -> Usage:
        return Usage(ram=self.ram + other.ram, disk=self.disk + other.disk)

    def __sub__(self, other: Usage) -> Usage:
        return Usage(ram=max(0, self.ram - other.ram), disk=max(0, self.disk - other.disk))

    def __mul__(self, factor: float) -> Usage:
        return Usage(ram=round(self.ram * factor), disk=round(self.disk * factor))


class Bill(BaseModel):
    """`ram` and `disk` are the totals of the server's own memory report, over all replicas."""

    model_config = ConfigDict(frozen=True)

    parts: dict[str, Usage]
    reserved: Usage
    """Files that the server sizes in advance, and has not filled."""
    transform: int = 0
    """Held in RAM and on disk with the collection's settings, which that report leaves out."""
    query_cpu: float
    """The server's time for a query, by a model, as a share of what it is now."""
    disk_reads: int | None
    """Vectors that a query reads from disk; None if it is every one that it visits."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ram(self) -> int:
        return sum(self.parts.values(), self.reserved).ram

    @computed_field  # type: ignore[prop-decorator]
    @property
    def disk(self) -> int:
        return sum(self.parts.values(), self.reserved).disk

    @property
    def held(self) -> Usage:
        """All that takes room: the parts and the transform."""
        return sum(self.parts.values(), Usage.of(self.transform, True))

    @property
    def price(self) -> int:
        return RAM_PRICE * self.held.ram + self.held.disk


class Native(NamedTuple):
    """A setting of the server's own, which needs no transform."""

    setting: str
    codec: Codec
    bill: Bill
    request: str
    """The HTTP request that applies it."""
    search_params: dict[str, Any]
    """What a search for ten points must send to get the quality that is simulated."""


class Billing(Protocol):
    """The bills of one collection, under each way to hold one of its vectors."""

    dim: int
    count: int

    @property
    def setting_now(self) -> str: ...

    @property
    def measured(self) -> bool:
        """Whether the server reported what it holds, or that was estimated from a sample."""

    @property
    def in_place(self) -> bool:
        """Whether there is a collection already, which a native setting would change."""

    @property
    def codecs(self) -> Codecs:
        """These simulate a search within the limits that the collection sets."""

    @property
    def native_codecs(self) -> Codecs:
        """These simulate the server on its own, with no rotation of ours before it."""

    @property
    def exact_now(self) -> bool:
        """Whether the collection ranks by the original vectors, and by no codes."""

    def found_now(self, queries: Floats, asked: Asked) -> list[list[PointId]] | None:
        """What the server answers today; None if it cannot be asked."""

    def now(self) -> Bill: ...

    def after(self, codec: Codec, k: int, unit: bool) -> Bill:
        """After a migration. `unit` says that the original vectors all have length 1."""

    def natives(self) -> list[Native]: ...

    def offers(self, only: Codec | None) -> list[Codec]:
        """The codecs worth trying where the bill is what counts."""

    def deeper(self, codec: Codec, k: int) -> Codec | None:
        """The codec with more candidates to rank, if its queries would still be cheap."""

    def lighter(self, codec: Codec) -> Codec | None:
        """The same codes, with a smaller vector behind them."""

    def ceiling(self, codec: Codec) -> Codec | None:
        """What ranks as the codec would if its codes missed nothing; None stands for floats."""


class Catalogue(Protocol):
    """A server's collections. It is only ever read, and threads may share it."""

    def names(self) -> list[str]: ...

    def billings(self, name: str) -> dict[str, Billing]:
        """One for each vector that can be compressed, or an error that says why none can."""

    def close(self) -> None: ...
