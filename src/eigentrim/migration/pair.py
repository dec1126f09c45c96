"""A source with its target, and the means to work through them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from eigentrim.errors import InputError, warn
from eigentrim.executors import Executor, Ray, Threads, read_ahead
from eigentrim.migration.marks import Marks
from eigentrim.progress import Progress
from eigentrim.stores import reopening
from eigentrim.stores.batch import Batch, Slice
from eigentrim.stores.digests import digests
from eigentrim.stores.protocols.copying import Target
from eigentrim.stores.protocols.searching import Index
from eigentrim.stores.protocols.sources import Source, sample_all
from eigentrim.stores.state import Origin

_WITNESSES = 64
_POINTS_PER_SLICE = 50_000
_SMALLEST_SLICE = 1000
_MOST_SLICES = 512


@dataclass(frozen=True)
class Pair:
    source: Source
    target: Target

    def loading(self, bulk: bool) -> AbstractContextManager[None]:
        server = self.target.server
        return nullcontext() if server is None else server.loading(self.source, bulk)

    def batches(self, part: Slice) -> Iterator[tuple[Batch, Slice]]:
        batches = self.source.scan(part, full=True)
        # With one writer, slices cannot overlap reading and writing, so a reader runs ahead.
        return read_ahead(batches) if self.source.threads and self.target.threads == 1 else batches


@dataclass(frozen=True)
class Work:
    pair: Pair
    executor: Executor
    progress: Progress
    marks: Marks | None = None
    """If given, each comparison leaves its marks here."""

    def slices(self) -> list[Slice]:
        count, workers = self.pair.source.count, self.executor.workers
        if workers <= 1 and not self.executor.remote:
            return self.pair.source.slices()
        pieces = max(min(2 * workers, count // _SMALLEST_SLICE), count // _POINTS_PER_SLICE, 1)
        return self.pair.source.slices(min(pieces, max(_MOST_SLICES, 4 * workers)))


def executor_for(source: Source, ray: str | None) -> Executor:
    if ray is not None and not source.threads:
        raise InputError("embedded Qdrant lives in this process, so Ray cannot reach it")
    return Threads() if ray is None else Ray(ray)


def work_on(source: Source, target: Target, executor: Executor, progress: Progress) -> Work:
    if executor.remote and target.threads <= 1:
        warn("only a Qdrant server takes writes from many machines, so this one does the writing")
    if not executor.remote or target.threads <= 1:
        executor = Threads(min(source.threads, target.threads))
    return Work(Pair(source, target), executor, progress)


def origin_of(source: Source, target_address: str | None) -> Origin:
    witnesses = [
        witness
        for batch in sample_all(source, _WITNESSES)
        for witness in zip(batch.ids, digests(batch.vectors), strict=True)
    ]
    return Origin(
        collection=source.name,
        vector=source.vector,
        same_server=on_one_server(source, target_address),
        count=source.count,
        witnesses=tuple(witnesses[:_WITNESSES]),
    )


def on_one_server(source: Source, target_address: str | None) -> bool:
    addresses = (source.address, target_address)
    plain = {str(address).replace("localhost:", "127.0.0.1:") for address in addresses}
    return source.address is not None and len(plain) == 1


def require_fits(source: Source, target: Target) -> None:
    if source.dim != target.transform.input_dim:
        raise InputError(
            f"the source has {source.dim} dimensions, but the target was made from "
            f"{target.transform.input_dim}"
        )


def witnessed(source: Source, index: Index) -> int:
    """How many of the points that were sampled at the start are still in this source, unchanged."""
    return reopening.witnessed(source, index.state.origin.witnesses)


def require_origin(source: Source, target: Target) -> None:
    """Refuse a source that is not the one this target was made from, wherever that now is."""
    origin, foreign = target.state.origin, "the target exists, and was made from another source"
    if (origin.collection, origin.vector) != (source.name, source.vector):
        raise InputError(f"{foreign} ({origin.collection or 'a file'}); choose another target")
    if (source.dim, source.metric) != (target.transform.input_dim, target.transform.metric):
        raise InputError(f"{foreign}, with another size or metric; choose another target")
    same = witnessed(source, target)
    # A live collection changes, but hardly in every sampled point; a file should not at all.
    still = not source.changes
    if not same or (still and (same, source.count) != (len(origin.witnesses), origin.count)):
        raise InputError(f"{foreign}, or the source has been replaced; choose another target")
