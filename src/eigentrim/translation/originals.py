"""Under a mirror, a vector that was read from the target must never replace the source's."""

import uuid
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from eigentrim.arrays import Floats, Mask, lengths, unit
from eigentrim.errors import UntranslatableError
from eigentrim.stores.qdrant.differences import compresses_to
from eigentrim.stores.qdrant.layout import Layout
from eigentrim.stores.qdrant.point import Point, as_batch
from eigentrim.translation.upstream import Upstream

_SAME_STAND_IN = 5e-3
_SAME_IN_FLOAT16 = 5e-4


class Kept(NamedTuple):
    """Where a mirror's originals are: in its source, under this layout if that is compressed."""

    collection: str
    layout: Layout | None


def as_originals(points: list[Point], layout: Layout) -> list[Point]:
    """Points of a collection that kept its originals, with those under their own names."""
    names = {one.full: one.vector for one in layout.all} | {one.stored: None for one in layout.all}
    return [
        point._replace(
            vectors={
                name: vector
                for held, vector in point.vectors.items()
                if (name := names.get(held, held)) is not None
            }
        )
        for point in points
    ]


def original_vectors(
    upstream: Upstream, kept: Kept, target: str, layout: Layout, vectors: Floats, ids: list[Any]
) -> dict[str, Floats]:
    """The vectors of a write, with the source's own in place of any that were read back."""
    transform = layout.transform
    transform.check(vectors, ids)
    marked = transform.is_restored(vectors)
    rows = np.flatnonzero(marked | (layout.full is not None))
    if not len(rows) or (kept.layout and not marked.any()):  # its own copy is rounded too
        return {layout.vector: vectors}
    given, marked, wanted = vectors[rows], marked[rows], [ids[row] for row in rows]
    name = (kept.layout and kept.layout.full) or layout.vector
    originals = _held(upstream, kept.collection, name, transform.input_dim, wanted)
    scaled = unit if transform.metric == "cosine" else lambda rows: rows
    own = _close(scaled(given), scaled(originals), _SAME_IN_FLOAT16)
    if marked.any():  # the stored type may be lossy, so the target's own copy is what must match
        held = _held(upstream, target, layout.stored, transform.k, wanted)
        stored = transform.restore(held)
        same = _close(transform.documents(given), transform.documents(stored), _SAME_STAND_IN)
        # A source that has fallen behind has an older vector, which must not come back.
        same &= compresses_to(layout, layout.stored, held, originals, kept.layout is not None)
        own = np.where(marked, same & (originals.any(axis=1) | ~given.any(axis=1)), own)
    if (foreign := marked & ~own).any():
        raise UntranslatableError(
            f"the vector for id {wanted[foreign.argmax()]!r} was read from the compressed "
            "collection and is not that point's own, so it cannot be written to the source; "
            "embed it again"
        )
    vectors = vectors.copy()
    vectors[rows[own]] = originals[own]
    return {layout.vector: vectors}


def _held(upstream: Upstream, collection: str, name: str, dim: int, ids: list[Any]) -> Floats:
    """A row for each id, with zeros where there is no such vector."""
    batch = as_batch(upstream.points(collection, ids, name), name, dim, None)
    held = dict(zip(map(_key, batch.ids), batch.vectors, strict=True))
    return np.array([held.get(_key(point_id), np.zeros(dim)) for point_id in ids], np.float32)


def _close(a: Floats, b: Floats, tolerance: float) -> Mask:
    return lengths(a - b) <= tolerance * lengths(a)


def _key(point_id: Any) -> Any:
    """Qdrant takes a UUID in several spellings."""
    with suppress(ValueError):
        return uuid.UUID(point_id) if isinstance(point_id, str) else point_id
    return point_id
