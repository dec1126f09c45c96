"""Four numbers that say how well a full-size vector suits a transform, and reveal little else."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from eigentrim.arrays import Floats, lengths, unit
from eigentrim.transform import record
from eigentrim.transform.core import Transform

_SKETCH = 64
_frames = WeakKeyDictionary[Transform, tuple[Floats, int]]()


class Fitness(NamedTuple):
    """A value for each vector."""

    kept: Floats
    """The share of |x − centre|² that lies in the span of `basis_of` the transform."""
    spanned: Floats
    """The share of |x|² that lies in the span of that and the documents' mean."""
    lean: Floats
    """The cosine with the documents' mean."""
    near: Floats
    """The cosine with the nearest of the documents' topics; 0 if those were not recorded."""

    @classmethod
    def of(cls, transform: Transform, vectors: Floats) -> Fitness:
        """Zero vectors and stand-ins say nothing of an encoder, and are left out."""
        rows = vectors[(lengths(vectors) > 0) & ~transform.is_restored(vectors)]
        rows = unit(rows) if transform.unit_input else rows
        (frame, k), centre = _frame(transform), transform.document_centre
        within, size = rows @ frame, lengths(rows)
        centred = lengths(within[:, :k] - centre @ frame[:, :k])
        kept = centred / np.maximum(lengths(rows - centre), np.maximum(centred, 1e-30))
        spanned, lean = (lengths(within[:, :-1]) / size) ** 2, within[:, -1] / size
        return cls(kept**2, spanned, lean, _near(transform, rows))


def sketched(transform: Transform, rows: Floats) -> Floats:
    """Directions in the first few of the k dimensions, which is where topics are told apart."""
    return unit((rows - transform.document_centre) @ transform.matrix[:, :_SKETCH])


def _near(transform: Transform, rows: Floats) -> Floats:
    if (profile := transform.fit.documents) is None or profile.topics is None:
        return np.zeros(len(rows), np.float32)
    topics = record.decode(profile.topics, "i1", (-1, min(transform.k, _SKETCH)))
    cosines: Floats = sketched(transform, rows) @ unit(topics.astype(np.float32)).T
    nearest: Floats = cosines.max(axis=1)
    return nearest


def mean_of(transform: Transform) -> Floats:
    """The documents' mean; zero if the transform neither centres nor recorded it."""
    if (profile := transform.fit.documents) is None:
        return transform.document_centre
    return record.decode(profile.mean, "<f4", (transform.input_dim,))


def basis_of(transform: Transform) -> Floats:
    """W, unless that was learned. Then its columns lean far over to cancel noise, and how much of
    a vector lies along them says little of what they tell about it."""
    if (profile := transform.fit.documents) is None or profile.basis is None:
        return transform.matrix
    return record.decode(profile.basis, "i1", (transform.input_dim, -1)).astype(np.float32)


def profile_of(transform: Transform, vectors: Floats, mean: Floats) -> record.Profile | None:
    """None if no vector says anything."""
    if not len((found := Fitness.of(transform, vectors)).kept):
        return None
    rows = unit(vectors) if transform.unit_input else vectors
    return record.Profile(
        count=len(found.kept),
        mean=record.encode(mean, "<f4"),
        variance=float(rows.var(axis=0, dtype=np.float64).sum()),
        kept=float(found.kept.mean()),
        spanned=float(found.spanned.mean()),
        lean=float(found.lean.mean()),
    )


def _frame(transform: Transform) -> tuple[Floats, int]:
    """Orthonormal columns, of which so many span the basis, and one more takes in the mean; then
    the mean's direction."""
    if (frame := _frames.get(transform)) is None:
        mean, own = unit(mean_of(transform)[None]).T, basis_of(transform)
        spanning: Floats = np.hstack([own, mean])
        basis: Floats = np.linalg.qr(spanning)[0]
        columns: Floats = np.hstack([basis, mean])
        frame = _frames[transform] = columns, own.shape[1]
    return frame
