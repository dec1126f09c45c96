"""Turning what callers pass into checked float32 matrices."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigentrim.errors import InputError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

MAX_DIM = 16_384
BLOCK_VALUES = 1 << 22
"""Values in one streamed block (16 MiB as float32)."""
UNIT_TOLERANCE = 0.01
"""Vectors this close to length 1 count as unit vectors; bfloat16 storage stays inside it."""
_MIDDLE_ROWS = 100
_STRAY = 10


def block_rows(dim: int) -> int:
    return max(1, BLOCK_VALUES // dim)


def require_dim(dim: int, what: str) -> None:
    if not 1 <= dim <= MAX_DIM:
        raise InputError(f"{what} has {dim:,} dimensions; from 1 to {MAX_DIM:,} are supported")


def as_floats(values: Any, what: str) -> Floats:
    """One vector or a matrix of them, as C-ordered float32."""
    if type(values) is list and values and type(values[0]) is float:
        try:  # a third of numpy's time for one query
            return np.frombuffer(_packer(len(values))(*values), np.float32)
        except struct.error, OverflowError:
            pass
    try:
        array = np.asarray(values)
        if array.dtype == object and array.ndim == 1:  # a data frame's column of vectors
            array = np.array(array.tolist())
    except ValueError as error:
        raise InputError(f"{what} must all have the same length") from error
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise InputError(
            f"{what} must be a vector or a matrix of numbers, "
            f"not {array.dtype} of shape {array.shape}"
        )
    if array.dtype == np.float32:
        return np.ascontiguousarray(array)
    with np.errstate(over="ignore"):  # what overflows is refused as infinite, by id
        return array.astype(np.float32, order="C")


@lru_cache(16)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}f").pack


def lengths(rows: Floats) -> Floats:
    return np.sqrt(np.vecdot(rows, rows))  # type: ignore[no-any-return]


def finite_lengths(rows: Floats, what: str, ids: Sequence[object] | None = None) -> Floats:
    """The rows' lengths. One NaN or infinity spoils a length, so this is also the check."""
    with np.errstate(all="ignore"):
        found = lengths(rows)
    if not found.max(initial=0) < np.inf:
        row = int(np.argmin(np.isfinite(found)))
        name = f"in row {row}" if ids is None else f"with id {ids[row]!r}"
        raise InputError(
            f"the {what} {name} holds NaN, infinity or a value too large for float32; "
            "fix or remove it"
        )
    return found


def is_unit(row_lengths: Floats) -> Mask:
    """Which lengths are 1, or 0: a zero vector has no length to lose."""
    return (np.abs(row_lengths - 1) <= UNIT_TOLERANCE) | (row_lengths == 0)


def inverse(row_lengths: Floats) -> Floats:
    """A column of 1 / length, with 0 for zero vectors so that they stay zero."""
    out = np.zeros_like(row_lengths)
    return np.divide(1, row_lengths, out=out, where=row_lengths > 0)[:, None]


def unit(rows: Floats) -> Floats:
    return rows * inverse(lengths(rows))


def middle(rows: Floats) -> Floats:
    """A point among the rows that, unlike their mean, no stray one can pull away."""
    return np.median(rows[:: 1 + len(rows) // _MIDDLE_ROWS], axis=0)


def fence(distances: Floats) -> float:
    """How far from their `middle` rows may lie before they are strays; 0 if that is unknown."""
    return _STRAY * float(np.quantile(distances, 0.99, method="lower"))
