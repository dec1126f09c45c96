"""Qdrant's `turbo4` datatype, which keeps four bits a value and nothing behind them.

Its rounding is fixed by the storage format and learns nothing from the data. So we can say exactly
what a vector becomes, and tell a stale point from a rounded one even if they differ by far less
than the rounding.
"""

from functools import lru_cache

import numpy as np

from eigentrim.arrays import Floats, Ints, Mask, inverse, lengths

_LEVELS = {
    1: (0.7979,),
    2: (0.4528, 1.510),
    4: (0.1284, 0.3881, 0.6568, 0.9424, 1.256, 1.618, 2.069, 2.733),
}
"""By bits, the positive Lloyd-Max levels of a standard normal value."""
_SEEDS = (654605292835415893, 8636605637963351413, 1775280196666917949)
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407
_ON_THE_EDGE = 5e-3
"""A value this near to the middle of two levels may be rounded to either."""
_DRIFT = 1e-2


def rounded(rows: Floats) -> Floats:
    """What a search scores. A point that is read back has this direction."""
    turn = rotation(rows.shape[1])
    levels = nearest(_standardised(rows @ turn))
    return levels @ turn.T * inverse(lengths(levels)) * lengths(rows)[:, None]  # type: ignore[no-any-return]


def rescaled(held: Floats) -> Floats:
    """Rows that were read back, at the length that they were given with.

    The server returns them a little longer or shorter, which would compound in a program that
    reads and rewrites its points. Embedded mode rounds nothing, and its rows stay as they are.
    """
    size = held.shape[1]
    levels = nearest(_standardised(held @ rotation(size)))
    given = held * inverse(lengths(levels)) * (size + size % 2) ** 0.5
    return np.where(stands_for(held, given)[:, None], given, held)


def stands_for(held: Floats, given: Floats, blur: Floats | float = 0) -> Mask:
    """Whether each row that was read back is what the server makes of that row of `given`, or of
    one that is up to `blur` away from it."""
    size = given.shape[1]
    turn = rotation(size)
    values = _standardised(given @ turn)
    blurred = np.reshape(blur, (-1, 1)) * inverse(lengths(given))
    edge = _ON_THE_EDGE + 2 * blurred
    low, high = nearest(values - edge), nearest(values + edge)
    levels = held @ turn * inverse(lengths(given)) * np.sqrt(size + size % 2)
    inside = (levels >= low - _DRIFT) & (levels <= high + _DRIFT)
    # Under Cosine a zero vector keeps no length, and comes back with the least level throughout.
    return np.where(given.any(axis=1), inside.all(axis=1), lengths(held) < _LEVELS[4][0] + _DRIFT)


def _standardised(rows: Floats) -> Floats:
    size = rows.shape[1]
    return rows * inverse(lengths(rows)) * (size + size % 2) ** 0.5  # type: ignore[no-any-return]


def nearest(values: Floats, bits: int = 4) -> Floats:
    levels = np.array(_LEVELS[bits], np.float32)
    sizes, cells = np.abs(values), np.zeros(values.shape, np.uint8)
    for edge in (levels[1:] + levels[:-1]) / 2:  # several times as fast as a binary search
        cells += sizes > edge
    return np.copysign(levels[cells], values)


@lru_cache(maxsize=4)
def rotation(size: int) -> Floats:
    """Four rounds of Hadamard blocks, one for each binary digit of `size`, shuffled in between."""
    from scipy.linalg import block_diag, hadamard

    widths = [1 << bit for bit in reversed(range(size.bit_length())) if size >> bit & 1]
    mixing = block_diag(*(hadamard(w, np.float32) / np.float32(w**0.5) for w in widths))
    turn: Floats = mixing
    for seed in _SEEDS:
        turn = turn[:, _shuffle(size, seed)] @ mixing
    return turn


def _shuffle(size: int, state: int) -> Ints:
    order = np.arange(size)
    for last in range(size - 1, 0, -1):
        state = (state * _MULTIPLIER + _INCREMENT) % 2**64
        other = (state >> 32) % (last + 1)
        order[[last, other]] = order[[other, last]]
    return order
