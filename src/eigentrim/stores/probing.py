"""Choosing how many of an index's lists a search probes."""

from collections.abc import Callable

import numpy as np

from eigentrim.arrays import Floats, Ints

_STEPS_PER_DOUBLING = 4
_MOST_LOSS = 0.03


def probe_ladder(nlist: int) -> Ints:
    steps = 1 + _STEPS_PER_DOUBLING * nlist.bit_length()
    return np.unique(np.geomspace(1, nlist, steps).round().astype(int))


def best_probes(
    ladder: Ints,
    losses: Floats,
    cost: Callable[[int], float],
    price: float,
    most: float = _MOST_LOSS,
) -> int:
    """Halving the time is worth a share `price` of the quality.

    No more than that is given up in all, nor more than `most`. `losses` are the shares of
    quality that each rung loses against probing every list.
    """
    totals = losses + price * np.log2([cost(probes) for probes in ladder.tolist()])
    return int(ladder[np.where(losses <= min(most, price), totals, np.inf).argmin()])
