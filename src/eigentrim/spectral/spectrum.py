"""The eigenvalues and principal directions of a collection."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import eigh

from eigentrim.arrays import Floats

EPSILON = 1e-6
"""The papers' regulariser. It only ever meets unit vectors, so results do not depend on scale."""
_NULL = 1e-6


@dataclass(frozen=True)
class Spectrum:
    mean: Floats
    """(d,)"""
    values: Floats
    """(d,), descending."""
    directions: Floats
    """(d, d), one direction a column."""
    rank: int

    @classmethod
    def of(cls, mean: Floats, covariance: Floats) -> Self:
        ascending, vectors = eigh(covariance, driver="evd", check_finite=False)
        values, directions = np.maximum(ascending[::-1], 0), vectors[:, ::-1]
        # An eigenvector's sign is arbitrary; fixing it makes a fit repeatable.
        directions *= np.where(directions.max(axis=0) >= -directions.min(axis=0), 1, -1)
        # Below this lies rounding: of our float32 products, or of vectors stored as float16.
        floor = _NULL * max(values[0], (values.sum() + mean @ mean) / len(values))
        return cls(mean, values, directions, int((values > floor).sum()))

    def uncentred(self) -> Spectrum:
        """The spectrum of E[x xᵀ], whose leading directions best preserve inner products."""
        covariance = (self.directions * self.values) @ self.directions.T
        whole = Spectrum.of(np.zeros_like(self.mean), covariance + np.outer(self.mean, self.mean))
        return replace(whole, rank=max(whole.rank, self.rank))  # a large mean hides none of it

    def prior(self, k: int, gamma: float) -> Floats:
        """wᵢ = (λᵢ + ε)^(−γ): PCA at γ = 0, whitening at γ = 1."""
        return (self.values[:k] + EPSILON) ** -gamma

    def matrix(self, weights: Floats) -> Floats:
        """U diag(√w), (d, k), without the directions whose weight is 0."""
        kept = np.flatnonzero(weights)
        return self.directions[:, kept] * np.sqrt(weights[kept])
