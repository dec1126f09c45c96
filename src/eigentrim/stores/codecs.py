"""How a store encodes the k values of a compressed vector, and what that costs."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, computed_field

from eigentrim.arrays import Floats, Ints
from eigentrim.errors import InputError
from eigentrim.ids import PointId
from eigentrim.scores import Metric
from eigentrim.transform import Transform

_SMALLEST_HALF_SCALE = 1e-5


class Codec(BaseModel):
    """A codec's name, and settings that are chosen from the data where they are None."""

    model_config = ConfigDict(frozen=True)

    name: str = "flat"
    m: int | None = None
    nlist: int | None = None
    nprobe: int | None = None
    rescore: bool = False
    """Keep a float16 copy of the full vectors on disk, and rerank from it (Qdrant)."""
    links: int | None = None
    """The graph's `m`, where it is not the collection's own (Qdrant, as are the next three)."""
    beam: int | None = None
    """How many points a search of the graph keeps beyond those that it returns."""
    oversampling: int | None = None
    on_disk: bool = False
    """Even what a search walks through is left on disk."""

    @property
    def trained(self) -> bool:
        """Whether it is a quantiser, which learns from a sample, and not plain floats."""
        return self.name not in ("flat", "fp16")


class Footprint(BaseModel):
    """Bytes per vector, without payloads; `fixed` is in bytes for the whole collection."""

    model_config = ConfigDict(frozen=True)

    code: float
    ids: float
    resident: float | None = None
    """What the ids take in memory, where that is not what they take on disk."""
    graph: float = 0
    originals: float = 0
    """Higher-precision copies, which stay on disk."""
    fixed: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ram(self) -> float:
        return self.code + (self.ids if self.resident is None else self.resident) + self.graph

    @computed_field  # type: ignore[prop-decorator]
    @property
    def disk(self) -> float:
        return self.code + self.ids + self.graph + self.originals


@dataclass(frozen=True)
class Training:
    """What a codec learns from. Both matrices are already projected."""

    documents: Floats
    queries: Floats
    count: int
    """The size of the whole collection."""
    metric: Metric
    normalised: bool
    invented: bool = False
    """Each query is a noisy copy of a document, so its nearest one says nothing."""


class Coder(Protocol):
    """A trained codec, which can say how its store will rank without the store."""

    @property
    def codec(self) -> Codec: ...

    @property
    def metric(self) -> Metric:
        """The metric between `asked` queries and `decoded` documents."""

    @property
    def oversampling(self) -> int:
        """How many times more candidates are reranked in float; 0 if none are."""

    def asked(self, queries: Floats) -> Floats: ...

    def decoded(self, documents: Floats) -> Floats: ...

    def kept(self, documents: Floats) -> Floats:
        """What is left of documents in the vectors that rerank the candidates."""


class Replica(Protocol):
    """A store's own index, in memory. Its rows count the documents in the order added."""

    def add(self, documents: Floats) -> None: ...

    def search(self, queries: Floats, limit: int, nprobe: int | None) -> Ints:
        """Rows, padded with −1, for queries that are projected already."""

    def answer(self, queries: Floats, limit: int, nprobe: int | None) -> object:
        """Do all that an application's search does, from queries at their original size."""


class Local(Protocol):
    """What a store that runs in this process adds: its speed can be weighed and measured."""

    def replica(self, coder: Coder, transform: Transform) -> Replica: ...

    def cost(self, codec: Codec, k: int, count: int) -> float:
        """A query's time by a model, which ranks settings alike on every run."""

    def price(self, codec: Codec, k: int, count: int) -> float:
        """The share of quality that halving a query's time is worth."""


class Codecs(Protocol):
    """The codecs of one kind of store."""

    @property
    def store(self) -> str: ...

    @property
    def local(self) -> Local | None: ...

    def checked(self, codec: Codec, count: int) -> Codec:
        """The codec under its main name, or an error if this store cannot use it."""

    def within(
        self, budget: int, sizes: range, count: int, only: str | None
    ) -> list[tuple[int, Codec]]:
        """The (k, codec) pairs worth trying at this many code bytes, the likeliest first."""

    def is_coarse(self, codec: Codec, k: int) -> bool:
        """Whether the final ranking comes from codes of very few bits a dimension."""

    def rotation(self, codec: Codec, training: Training) -> Floats | None:
        """A (k, k) rotation to fold into the transform, if the store does not rotate by itself."""

    def train(self, codec: Codec, training: Training) -> Coder: ...

    def footprint(
        self, codec: Codec, dim: int, k: int, count: int, *, ids: Sequence[PointId] = ()
    ) -> Footprint:
        """`ids` are some of the source's, in its order."""


def widest(
    bits: dict[str, float], code_bytes: Callable[[str, int], int], budget: int, sizes: range
) -> list[tuple[int, Codec]]:
    """Each codec at the largest k that fits, without those that another makes pointless.

    At equal bytes, more dimensions with fewer bits usually win, so those come first.
    """
    best: dict[int, str] = {}
    for name in sorted(bits, key=lambda name: -bits[name]):
        if fitting := bisect_right(sizes, budget, key=partial(code_bytes, name)):
            best.setdefault(sizes[fitting - 1], name)
    worthwhile = min(max(best, default=0), 2 * budget)
    return [(k, Codec(name=best[k])) for k in sorted(best, reverse=True) if k >= worthwhile]


def unknown_codec(codec: Codec, store: str, names: Iterable[str]) -> InputError:
    return InputError(f"{store} has no codec {codec.name!r}; choose from {', '.join(names)}")


def transform_bytes(dim: int, k: int) -> int:
    """The stored transform: a float16 matrix and two float32 centres, as base64."""
    return (2 * dim * k + 8 * dim) * 4 // 3


def require_half_range(vectors: Floats, ids: Sequence[object] | None) -> None:
    if (large := np.abs(vectors).max(axis=1, initial=0) > np.finfo(np.float16).max).any():
        row = int(large.argmax())
        raise InputError(
            f"the vector with id {row if ids is None else ids[row]!r} has values beyond "
            "float16's range; use the flat codec, without rescoring"
        )


def require_half_scale(sample: Floats, ids: Sequence[object]) -> None:
    """One tiny vector loses little that matters, but a collection of them would lose everything."""
    require_half_range(sample, ids)
    if 0 < np.abs(sample).max(initial=0) < _SMALLEST_HALF_SCALE:
        raise InputError(
            "these vectors are too small for float16's range; use the flat codec, without rescoring"
        )
