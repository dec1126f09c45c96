"""Paired comparisons of per-query scores."""

import math
from typing import Self

from pydantic import BaseModel, ConfigDict

from eigentrim.arrays import Floats

FRESH_QUERIES = 300
FEWEST_QUERIES = 20
"""Fewer different queries than this may all suit a poor index by luck."""
_Z95 = 1.96


def standard_errors_ahead(challenger: Floats, incumbent: Floats) -> float:
    """The paired t statistic."""
    gaps = challenger - incumbent
    if len(gaps) < 2 or not gaps.any():
        return 0.0
    return float(gaps.mean() / max(float(gaps.std(ddof=1)) / math.sqrt(len(gaps)), 1e-12))


def p_value(a: Floats, b: Floats) -> float:
    """Of the two-sided paired t-test."""
    from scipy.special import stdtr

    return float(2 * stdtr(max(len(a) - 1, 1), -abs(standard_errors_ahead(a, b))))


class Interval(BaseModel):
    """A mean, and the 95% range for the same mean over a fresh set of 300 queries.

    That is wider than the range for the true mean, and it is what a later check will see.
    """

    model_config = ConfigDict(frozen=True)

    value: float
    low: float
    high: float

    @classmethod
    def of_mean(cls, scores: Floats) -> Self:
        mean, reach = float(scores.mean()), _reach(scores)
        return cls(value=mean, low=max(0, mean - reach), high=min(1, mean + reach))

    @classmethod
    def of_ratio(cls, scores: Floats, baseline: Floats) -> Self:
        """By the delta method, which keeps the pairing."""
        base = float(baseline.mean())
        if base == 0:
            return cls(value=0, low=0, high=1)
        ratio = float(scores.mean()) / base
        reach = _reach(scores - ratio * baseline) / base
        return cls(value=ratio, low=max(0, ratio - reach), high=ratio + reach)


def _reach(values: Floats) -> float:
    if len(values) < 2:
        return 1.0
    spread = _Z95 * float(values.std(ddof=1)) * math.sqrt(1 / len(values) + 1 / FRESH_QUERIES)
    # A few equal scores show no spread, yet the very next query could lose everything.
    return max(spread, 1 / (len(values) + 1))
