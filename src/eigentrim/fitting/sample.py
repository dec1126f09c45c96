"""One pass over a sample of the source: its moments, and some rows to keep."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eigentrim.arrays import (
    Floats,
    block_rows,
    fence,
    finite_lengths,
    inverse,
    is_unit,
    lengths,
    middle,
    unit,
)
from eigentrim.errors import InputError, warn
from eigentrim.executors import Executor, Step, Threads, read_ahead
from eigentrim.ids import PointId
from eigentrim.progress import Progress
from eigentrim.spectral.moments import Moments
from eigentrim.spectral.spectrum import Spectrum
from eigentrim.stores.batch import Slice
from eigentrim.stores.protocols.sources import Source

SAMPLE_SIZE = 131_072
POOL_VALUES = 64 << 20
"""The most float32 values (256 MiB) that planning keeps in memory as documents."""
FEW_ROWS = 8192


@dataclass(frozen=True)
class Sample:
    source: Source
    moments: Moments
    unit: bool
    """Length carries no meaning: the metric is cosine, or every vector has length 1."""
    documents: Floats
    """A uniform sample, of length 1 under cosine."""
    ids: list[PointId]
    complete: bool
    """`documents` is the whole collection."""

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.moments.mean, self.moments.covariance)

    @cached_property
    def uncentred(self) -> Spectrum:
        return self.spectrum.uncentred()

    def some(self, most: int) -> Floats:
        """At most this many of the documents, drawn at random."""
        if len(self.documents) <= most:
            return self.documents
        rows = np.random.default_rng(0).choice(len(self.documents), most, replace=False)
        return self.documents[np.sort(rows)]

    def warn_of_foreign(self, queries: Floats) -> None:
        """Another encoder's vectors line up with these documents no better than chance."""
        spectrum, rows = self.spectrum, unit(queries[:1000])

        def alignment(vectors: Floats) -> float:
            spread = (vectors @ spectrum.directions) ** 2 @ spectrum.values
            return float(np.mean(spread + (vectors @ spectrum.mean) ** 2))

        chance = (spectrum.values.sum() + spectrum.mean @ spectrum.mean) / len(spectrum.values)
        own = alignment(unit(self.some(256)))
        if own > 1.3 * chance and alignment(rows) - chance < 0.1 * (own - chance):
            warn(
                "the queries look like another encoder's: they point in directions that the "
                "collection hardly uses; check that both were embedded by the same model"
            )


def pool_rows(dim: int) -> int:
    return POOL_VALUES // dim


def draw_sample(
    source: Source, keep: int, seed: int, executor: Executor, progress: Progress
) -> Sample:
    """Stream a sample through the moments, keeping about `keep` of its rows."""
    size, done = min(source.count, max(SAMPLE_SIZE, keep)), 0
    parts = source.sample_slices(size, executor.workers if executor.remote else 1)

    def report(_: int, count: int, rest: object) -> None:
        nonlocal done
        progress("Sampling", done := done + count, size)

    # Here one task takes every part, since its matrix products use all the cores already.
    shares = [[part] for part in parts] if executor.remote else [parts]
    context = (source, min(1, keep / max(size, 1)), keep + keep // 8, seed)
    first, *others = (executor if executor.remote else Threads()).map(
        _take, context, shares, report
    )
    if others:
        for other in others:
            first.moments.merge(other.moments)
        ids = [point_id for part in (first, *others) for point_id in part.ids]
        rows = list({point_id: row for row, point_id in enumerate(ids)}.values())
        documents = np.concatenate([part.documents for part in (first, *others)])[rows]
        all_unit = all(part.unit for part in (first, *others))
        first = _Taken(first.moments, all_unit, documents, [ids[row] for row in rows])
    if first.moments.count < 2:
        raise InputError(
            f"the source has {first.moments.count} non-zero vectors, too few to fit on"
        )
    return Sample(source, *first, source.count <= keep)


class _Taken(NamedTuple):
    moments: Moments
    unit: bool
    documents: Floats
    ids: list[PointId]


def _take(context: tuple[Source, float, int, int], parts: list[Slice], step: Step) -> _Taken:
    source, share, most, seed = context
    rng, moments, all_unit = np.random.default_rng(seed), Moments(source.dim), True
    kept = np.empty((most, source.dim), np.float32)  # pages that stay unused cost nothing
    ids: list[PointId] = []
    waiting: list[Floats] = []
    reach = 0.0

    def add_waiting() -> None:
        """Strays are pulled in, or one of them would drown the variance of all the rest."""
        nonlocal reach
        block = waiting[0] if len(waiting) == 1 else np.concatenate(waiting)
        waiting.clear()
        if not all_unit and len(block):
            distances = lengths(block - (centre := middle(block)))
            reach = max(reach, fence(distances))
            if reach and distances.max() > reach:
                block = centre + (block - centre) * (reach / np.maximum(distances, reach))[:, None]
        moments.add(block)

    batches = (batch for part in parts for batch in source.sample(part, seed))
    for batch in read_ahead(batches) if source.threads else batches:
        vectors, sizes = batch.vectors, finite_lengths(batch.vectors, "vector", batch.ids)
        if source.metric != "cosine":
            all_unit = all_unit and bool(is_unit(sizes).all())
        elif np.abs(sizes - 1).max(initial=0) > 1e-5:
            vectors = vectors * inverse(sizes)
        rows = np.flatnonzero(rng.random(len(batch)) < share)[: most - len(ids)]
        kept[len(ids) : len(ids) + len(rows)] = vectors[rows]
        ids += [batch.ids[row] for row in rows.tolist()]
        # A zero vector marks a failed embedding more often than a point of the distribution.
        waiting.append(vectors if sizes.all() else vectors[sizes > 0])
        if 2 * sum(map(len, waiting)) >= block_rows(source.dim):
            add_waiting()
        step(len(batch), None)
    if waiting:
        add_waiting()
    return _Taken(moments, all_unit, kept[: len(ids)], ids)
