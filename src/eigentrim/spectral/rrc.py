"""Relevance-guided residual calibration: Li, Eustratiadis and Kanoulas, 2026 (arXiv 2610.37707).

The margin along direction i is zᵢ = qᵢ (d⁺ᵢ − d⁻ᵢ). Given a query, its positive and its negative
are drawn independently, so the moments of z follow from theirs, and no pairs need be sampled.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from eigentrim.arrays import Floats

HARD_SHARE = 0.8
HARD_DEPTH = 200


@dataclass(frozen=True)
class Margins:
    """Each query's mean z and mean z², (queries, directions)."""

    first: Floats
    second: Floats

    @classmethod
    def of(
        cls, queries: Floats, positive: tuple[Floats, Floats], negative: tuple[Floats, Floats]
    ) -> Self:
        """From centred principal coordinates: queries, and their documents' (mean, mean square)."""
        (p1, p2), (n1, n2) = positive, negative
        return cls(queries * (p1 - n1), queries**2 * (p2 - 2 * p1 * n1 + n2))

    def __getitem__(self, index: object) -> Margins:
        return Margins(self.first[index], self.second[index])  # type: ignore[call-overload]


@dataclass(frozen=True)
class Residuals:
    evidence: Floats
    """êᵢ = max(mᵢ, 0) / vᵢ; zero outside the support."""
    residual: Floats
    """uᵢ: what is left of log êᵢ after regressing it on log λᵢ."""
    error: Floats
    """The standard error of log êᵢ."""
    r2: float

    @classmethod
    def of(cls, margins: Margins, eigenvalues: Floats) -> Self:
        mean = margins.first.mean(axis=0, dtype=np.float64)
        variance = margins.second.mean(axis=0, dtype=np.float64) - mean**2
        support = (mean > 0) & (variance > 0)
        evidence, residual, error = np.zeros((3, len(mean)))
        if not support.any():
            return cls(evidence, residual, error, 0.0)
        evidence[support] = mean[support] / variance[support]
        y = np.log(evidence[support])
        supported: Floats = eigenvalues[support]
        x: Floats = np.log(supported)
        design = np.vander(x, 2)
        residual[support] = y - design @ np.linalg.lstsq(design, y)[0]
        spread = margins.first.std(axis=0, dtype=np.float64) / np.sqrt(len(margins.first))
        error[support] = spread[support] / mean[support]
        r2 = 1 - residual[support].var() / y.var() if y.var() > 0 else 0.0
        return cls(evidence, residual, error, float(r2))

    def weights(self, prior: Floats) -> Floats:
        """The paper's wᵢ = priorᵢ exp(uᵢ) on the support, and 0 off it."""
        return np.where(self.evidence > 0, prior * np.exp(self.residual), 0)

    def shrunken_weights(self, prior: Floats) -> Floats:
        """Each residual counts only as far as it stands above its noise; nothing is dropped."""
        support = self.evidence > 0
        if not support.any():
            return prior
        noise = self.error**2
        signal = max(0.0, float(np.median(self.residual[support] ** 2 / 0.455 - noise[support])))
        return prior * np.exp(self.residual * signal / np.maximum(signal + noise, 1e-12))  # type: ignore[no-any-return]
