"""From clicks to grades, under the position-based model: P(click) = looked(position) × appeal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigentrim.arrays import Floats, Ints, Mask

DEEPEST = 200
"""Positions beyond this one count as it does."""
_LEAST_LOOKED = 0.02
"""A click is never worth more than fifty at the top."""
_FEWEST_MOVED = 100
_SLOPE_SPREAD, _BUMP_SPREAD = 0.5, 0.2
_FEWEST_CLICKED = 200
_ROUNDS = 100
_CLEARLY = 10
"""The gain in log-likelihood at which two kinds of pair explain the clicks better than one."""


@dataclass(frozen=True)
class Clicks:
    """An entry for each pair of query and document, at each position (from 0) that it had."""

    pair: Ints
    position: Ints
    clicks: Floats
    shown: Floats | None
    """None if the log has only the clicks."""

    def total(self, values: Floats) -> Floats:
        return np.bincount(self.pair, values)


class Corrected(NamedTuple):
    appeal: Floats
    """Of each pair: zero if it had no clicks, or only stray ones."""
    looked: Floats
    """At each position, as a share of the first."""
    estimated: bool
    """Otherwise `looked` is assumed."""
    strays: int


def corrected(log: Clicks) -> Corrected:
    estimate = _estimated(log)
    looked = 1 / np.arange(1, log.position.max() + 2) if estimate is None else estimate
    chance = np.maximum(looked, _LEAST_LOOKED)[log.position]
    if log.shown is None:  # a query's documents are taken to have been shown equally often
        return Corrected(log.total(log.clicks / chance), looked, False, 0)
    clicks, looks = log.total(log.clicks), log.total(log.shown * chance)
    rank = 1 + log.total(log.shown * log.position) / log.total(log.shown)
    stray = _stray(clicks, looks, rank)
    # One more look, with no click, keeps a lucky click on a rare pair from outweighing the rest.
    appeal = np.where(stray, 0, clicks / (looks + 1))
    return Corrected(appeal, looked, estimate is not None, int(stray.sum()))


def _estimated(log: Clicks) -> Floats | None:
    """From where the clicks fell on pairs that were shown at several positions.

    Comparing positions across pairs would credit the ranker's skill to the position. Given a pair's
    total, its clicks are multinomial in shown × looked, whatever its appeal. The curve is a power
    of the rank, drawn towards 1/rank, with a bump at each position.
    """
    if log.shown is None:
        return None
    moved = ((np.bincount(log.pair) > 1) & (log.total(log.clicks) > 0))[log.pair]
    pair = np.unique(log.pair[moved], return_inverse=True)[1]
    position, clicks, shown = log.position[moved], log.clicks[moved], log.shown[moved]
    totals, size = np.bincount(pair, clicks), log.position.max() + 1
    if totals @ (1 - np.bincount(pair, shown**2) / np.bincount(pair, shown) ** 2) < _FEWEST_MOVED:
        return None
    from scipy.optimize import minimize

    usual = -np.log(np.arange(1, size + 1))
    basis = np.column_stack([_SLOPE_SPREAD * usual, _BUMP_SPREAD * np.eye(size)])

    def loss(weights: Floats) -> tuple[float, Floats]:
        looks = shown * np.exp(usual + basis @ weights)[position]
        share = looks / np.bincount(pair, looks)[pair]
        slope = basis.T @ np.bincount(position, totals[pair] * share - clicks, size)
        return float(weights @ weights / 2 - clicks @ np.log(share)), weights + slope

    found = minimize(loss, np.zeros(size + 1), jac=True, method="L-BFGS-B").x
    curve: Floats = np.exp(usual + basis @ found)
    return curve / curve[0]  # type: ignore[no-any-return]


def _stray(clicks: Floats, looks: Floats, rank: Floats) -> Mask:
    """The pairs with no more clicks than anything gets that is looked at so often.

    A mixture of two Poisson rates, fitted by EM, tells them from the rest if there are two kinds.
    Each band of ranks has its own share of good pairs, or one click far down would pass for proof.
    """
    none = np.zeros(len(clicks), bool)
    if np.count_nonzero(clicks) < _FEWEST_CLICKED:
        return none
    # Pairs that are alike to within a few percent are fitted as one.
    bands, steps = (np.round(n * np.log2(x)).astype(int) for n, x in ((2, rank), (16, looks)))
    keys = (np.round(clicks).astype(int) * 2048 + steps - steps.min()) * 32 + bands
    _, first, kind, counts = np.unique(keys, True, True, True)
    hits, seen, band = clicks[first], looks[first], np.unique(bands[first], return_inverse=True)[1]
    mean, sizes = counts @ hits / (counts @ seen), np.bincount(band, counts)
    rates, good = np.array([[mean / 2], [2 * mean]]), np.full(len(sizes), 0.3)
    for _ in range(_ROUNDS):
        joint = np.log([1 - good, good])[:, band] + hits * np.log(rates) - rates * seen
        either = np.logaddexp(*joint)
        weights = counts * np.exp(joint - either) + 1e-12
        rates = (weights @ hits / (weights @ seen))[:, None]
        good = (np.bincount(band, weights[1]) + 0.5) / (sizes + 1)
    # A rate for each band is the rival, so a wrong curve alone cannot make two kinds appear.
    plain = (np.bincount(band, counts * hits) / np.bincount(band, counts * seen) + 1e-12)[band]
    gain = counts @ (either - hits * np.log(plain) + plain * seen)
    return (clicks > 0) & (joint[0] > joint[1])[kind] if gain > _CLEARLY else none
