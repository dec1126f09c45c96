"""Gradient descent on a ranking loss: the optimiser, and the pieces that every gradient needs."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from eigentrim.arrays import Floats

_CACHED_VALUES = 1 << 15


def descend(
    starts: Sequence[Floats],
    gradient: Callable[..., Sequence[Floats]],
    steps: int,
    rates: Sequence[float],
    pull: float,
) -> list[Floats]:
    """Adam, with rates that fall to zero and a pull towards the start.

    `gradient` takes the arrays, and gives a slope for each. A rate is in its array's own units.
    """
    # In the gradient's order: across two orders, the update below takes longer than the gradient.
    starts = [start.astype(np.float32, order="C") for start in starts]
    states = [(s.copy(), s, np.zeros_like(s), np.zeros_like(s)) for s in starts]
    arrays: list[Floats] = [state[0] for state in states]
    for step in range(1, steps + 1):
        for state, slope, rate in zip(states, gradient(*arrays), rates, strict=True):
            rows = max(1, _CACHED_VALUES * len(slope) // slope.size)
            for at in range(0, len(slope), rows):
                parts = (a[at : at + rows] for a in (*state, slope))
                _adam(step, rate * (1 - (step - 1) / steps), pull, *parts)
    return arrays


def _adam(step: int, rate: float, pull: float, *arrays: Floats) -> None:
    values, start, momentum, energy, slope = arrays
    momentum += 0.1 * (slope - momentum)
    energy += 0.01 * (slope**2 - energy)
    direction = momentum / (1 - 0.9**step) / (np.sqrt(energy / (1 - 0.99**step)) + 1e-9)
    values -= rate * (direction + pull * (values - start))


def noise(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Unit variance. Uniform draws are several times cheaper than normal ones."""
    return (rng.random(shape, np.float32) - 0.5) * math.sqrt(12)


def softmax(logits: Floats) -> Floats:
    """Of each row. The logits are multiples of cosines, so they cannot overflow."""
    weights = np.exp(logits)
    return weights / weights.sum(axis=1, keepdims=True)


def through_norm(slope: Floats, units: Floats, scale: Floats) -> Floats:
    """Carry a gradient back through x ↦ x / |x|, where `scale` is 1 / |x|."""
    return (slope - units * np.einsum("ij,ij->i", slope, units)[:, None]) * scale  # type: ignore[no-any-return]
