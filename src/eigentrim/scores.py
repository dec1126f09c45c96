"""Scores and thresholds on the original collection's scale."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, model_validator

from eigentrim.arrays import Floats
from eigentrim.errors import InputError

Metric = Literal["cosine", "dot", "euclid"]

_FAR = 1e6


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
    error: float = 0.0
    """Mean absolute error of the mapped scores of top-ten hits, on the fitting sample."""

    @model_validator(mode="after")
    def _increases(self) -> Self:
        if not 0 < len(self.native) == len(self.original) or any(
            a >= b for knots in (self.native, self.original) for a, b in pairwise(knots)
        ):
            raise ValueError("the calibration's knots must pair up and increase")
        return self

    @cached_property
    def knots(self) -> tuple[tuple[float, ...], ...]:
        far = _FAR * max(1.0, abs(self.native[0]), abs(self.native[-1]))
        return tuple((k[0] - far, *k, k[-1] + far) for k in (self.native, self.original))


@dataclass(frozen=True)
class ScoreScale:
    """The map between a store's scores and the original ones, for one query or a column of them.

    Centring removes q·μ from every score of a query. That `anchor` is known exactly, so it is put
    back first: original = f(anchor + (1 − anchor) native), for a query of length 1.
    """

    calibration: Calibration
    metric: Metric
    unit: bool
    anchor: float | Floats
    length: float | Floats

    def to_original(self, scores: ArrayLike) -> Floats:
        native, original = self.calibration.knots
        return self._original(np.interp(self.plain_native(scores), native, original))

    def to_native(self, scores: ArrayLike) -> Floats:
        native, original = self.calibration.knots
        return self._native(np.interp(self.plain_original(scores), original, native))

    def plain_native(self, scores: ArrayLike) -> Floats:
        """Native scores as the calibration's argument."""
        values: Floats = np.asarray(scores, dtype=np.float64)
        if not self.unit:
            return values if self.metric == "euclid" else values / self.length
        if self.metric == "euclid":
            values = 1 - values * np.abs(values) / 2
        return self.anchor + (1 - self.anchor) * values

    def plain_original(self, scores: ArrayLike) -> Floats:
        """Original scores as the calibration's value."""
        values: Floats = np.asarray(scores, dtype=np.float64)
        if self.metric == "euclid" and self.unit:
            return (self.length**2 + 1 - values * np.abs(values)) / (2 * self.length)
        return values / self.length if self.metric == "dot" else values

    def _native(self, plain: Floats) -> Floats:
        if not self.unit:
            return plain if self.metric == "euclid" else plain * self.length
        cosine = (plain - self.anchor) / (1 - self.anchor)
        return np.sqrt(np.maximum(2 - 2 * cosine, 0)) if self.metric == "euclid" else cosine

    def _original(self, plain: Floats) -> Floats:
        if self.metric == "cosine":
            return np.minimum(np.maximum(plain, -1), 1)
        if self.metric == "dot":
            return plain * self.length
        if self.unit:
            return np.sqrt(np.maximum(self.length**2 + 1 - 2 * self.length * plain, 0))
        return np.maximum(plain, 0)
