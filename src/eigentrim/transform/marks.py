"""Eight bytes for each query that a transform learned from, by which it is known again.

A mark is four fixed projections of the query's direction. Unlike a hash, it survives rounding,
rescaling and new ids.
"""

import numpy as np

from eigentrim.arrays import Floats, Mask, unit
from eigentrim.errors import InputError
from eigentrim.transform import record

_ROOTS = np.sqrt([2, 3, 5, 7])
_TOLERANCE = 5e-3
_MOST_KEPT = 100_000


def marks_of(queries: Floats, earlier: str | None = None) -> str:
    """With the latest of the `earlier` marks, if they are given."""
    marks = _projected(queries)
    if earlier is not None:
        known = record.decode(earlier, "<f2", (-1, len(_ROOTS)))
        marks = np.concatenate([known, marks[~among(earlier, queries)]])[-_MOST_KEPT:]
    return record.encode(marks, "<f2")


def among(marks: str, queries: Floats) -> Mask:
    from scipy.spatial import KDTree

    try:
        known = KDTree(record.decode(marks, "<f2", (-1, len(_ROOTS))))
    except ValueError as error:
        raise InputError(f"the transform's query marks are damaged: {error}") from error
    return np.asarray(known.query(_projected(queries), p=np.inf)[0] <= _TOLERANCE)


def _projected(queries: Floats) -> Floats:
    probes = np.sin(np.outer(np.arange(1, queries.shape[1] + 1) ** 2, _ROOTS))
    return unit(queries) @ probes.astype(np.float32)  # type: ignore[no-any-return]
