"""Scores and thresholds on the original collection's scale."""

from bisect import bisect
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from eigentrim.arrays import Floats, Mask
from eigentrim.errors import InputError

Metric = Literal["cosine", "dot", "euclid"]

Values = Any
"""A float or an array. The formulas use operators alone, so that one query pays for no numpy."""

_FAR = 1e6
_BENDS = (0.4, 0.9)


def is_native(scores: str) -> bool:
    if scores not in ("original", "native"):
        raise InputError(f"scores is 'original' or 'native', not {scores!r}")
    return scores == "native"


class Calibration(BaseModel):
    """An increasing, piecewise linear map, which goes on with slope 1 past its knots."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    native: tuple[float, ...] = (0.0,)
    original: tuple[float, ...] = (0.0,)
    anchor: float = 0.0
    """A typical query's `ScoreScale.anchor`, for queries that name a point and have no vector."""
    gain: float | None = Field(default=None, gt=0)
    """In older transforms: as `span_gain`, but by the length that the tempered matrix gives."""
    span_gain: float | None = Field(default=None, gt=0)
    """If set, a query's `ScoreScale.slope` is this times its length in the kept directions."""
    tilt: tuple[float, ...] = ()
    """Its product with a projected query raises that query's slope, and lowers its bend."""
    bend: float = Field(default=_BENDS[1], gt=0, lt=1)
    """The native score from which a query's line turns towards 1."""
    error: float = 0.0
    """Mean absolute error of the mapped scores of top-ten hits, on the fitting sample."""

    @model_validator(mode="after")
    def _increases(self) -> Self:
        if not 0 < len(self.native) == len(self.original) or any(
            a >= b for knots in (self.native, self.original) for a, b in pairwise(knots)
        ):
            raise ValueError("the calibration's knots must pair up and increase")
        return self

    def tilted(self, gain: Values, tilt: Values) -> tuple[Values, Values]:
        """The gain and the bend for a query whose product with `self.tilt` is `tilt`."""
        (least, most), bend = _BENDS, self.bend - 2 * tilt
        return gain * positive(1 + tilt), least + positive(bend - least) - positive(bend - most)

    @cached_property
    def knots(self) -> tuple[tuple[float, ...], ...]:
        far = _FAR * max(1.0, abs(self.native[0]), abs(self.native[-1]))
        return tuple((k[0] - far, *k, k[-1] + far) for k in (self.native, self.original))

    @cached_property
    def lines(self) -> list[tuple[float, float]]:
        """The slope and intercept below each knot, and then above the last."""
        x, y = np.array([self.native, self.original])
        slopes = np.hstack([1, np.diff(y) / np.diff(x), 1])
        intercepts = np.hstack([y, y[-1]]) - slopes * np.hstack([x, x[-1]])
        return list(zip(slopes.tolist(), intercepts.tolist(), strict=True))


class ScoreScale(NamedTuple):
    """The map between a store's scores and the original ones, for one query or a column of them.

    For a query of length 1, original = f(anchor + slope × native). Centring removes the anchor,
    q·μ, and normalising removes the query's length after projection; both are known exactly.
    The line bends near the top, so that equal vectors still score 1.
    """

    calibration: Calibration
    metric: Metric
    unit: bool
    anchor: Values
    slope: Values
    length: Values
    bend: Values
    other: tuple[Mask, Any] | None = None
    """A column that says which queries take another scale, and that scale."""

    def to_original(self, scores: Floats) -> Floats:
        native, original = self.calibration.knots
        plain = self.plain_native(scores.astype(np.float64))
        mapped: Floats = self._original(np.interp(plain, native, original))
        if self.other is None:
            return mapped
        return np.where(self.other[0], self.other[1].to_original(scores), mapped)

    def one_to_original(self, score: float) -> float:
        plain, calibration = self.plain_native(score), self.calibration
        slope, intercept = calibration.lines[bisect(calibration.native, plain)]
        return self._original(slope * plain + intercept)  # type: ignore[no-any-return]

    def to_native(self, scores: Values) -> Values:
        native, original = self.calibration.knots
        mapped = self._native(np.interp(self.plain_original(scores), original, native))
        if self.other is None:
            return mapped
        return np.where(self.other[0], self.other[1].to_native(scores), mapped)

    def plain_native(self, scores: Values) -> Values:
        """Native scores as the calibration's argument."""
        _, metric, unit, anchor, slope, length, bend, _ = self
        if not unit:
            return scores if metric == "euclid" else scores / length
        if metric == "euclid":
            scores = 1 - scores * abs(scores) / 2
        bent = positive(scores - bend) / (1 - bend)
        return anchor + slope * scores + (1 - anchor - slope) * bent

    def plain_original(self, scores: Values) -> Values:
        """Original scores as the calibration's value."""
        if self.metric == "euclid" and self.unit:
            return (self.length**2 + 1 - scores * abs(scores)) / (2 * self.length)
        return scores / self.length if self.metric == "dot" else scores

    def _native(self, plain: Values) -> Values:
        if not self.unit:
            return plain if self.metric == "euclid" else plain * self.length
        knee = self.anchor + self.slope * self.bend
        bent = positive(plain - knee)
        cosine = (plain - bent - self.anchor) / self.slope + bent * (1 - self.bend) / (1 - knee)
        return positive(2 - 2 * cosine) ** 0.5 if self.metric == "euclid" else cosine

    def _original(self, plain: Values) -> Values:
        if self.metric == "cosine":
            return (abs(plain + 1) - abs(plain - 1)) / 2  # held to between −1 and 1
        if self.metric == "dot":
            return plain * self.length
        if self.unit:
            return positive(self.length**2 + 1 - 2 * self.length * plain) ** 0.5
        return positive(plain)


def positive(values: Values) -> Values:
    return (values + abs(values)) / 2
