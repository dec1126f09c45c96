"""SpecTemp: Li, Eustratiadis and Kanoulas, 2026 (arXiv 2603.19339)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from kneed import KneeLocator

from eigentrim.arrays import Floats
from eigentrim.spectral.spectrum import Spectrum


@dataclass(frozen=True)
class Tempering:
    snr: Floats
    """SNR(1) … SNR(t)."""
    knee: int | None

    @classmethod
    def of(cls, spectrum: Spectrum, tail: float) -> Self:
        dim = len(spectrum.values)
        if dim - spectrum.rank > (dim - _head(dim, tail)) / 2:  # the tail is mostly null space
            dim = spectrum.rank
        t = _head(dim, tail)
        if t < 1:
            return cls(np.zeros(1), None)
        noise = spectrum.values[t:dim].mean()
        snr = np.maximum(0, (spectrum.values[:t] - noise) / noise)
        if t < 3 or snr[0] == snr[-1]:
            return cls(snr, None)
        ranks = np.arange(1, t + 1)
        knee = KneeLocator(ranks, snr, curve="convex", direction="decreasing", S=0.5).knee
        return cls(snr, None if knee is None else int(knee))

    def knee_for(self, k: int) -> int:
        return self.knee or max(1, k // 2)

    def gamma(self, k: int) -> float:
        """γ(k) = min(1, SNR(k) / SNR(knee))."""
        at_k, at_knee = (self.snr[min(i, len(self.snr)) - 1] for i in (k, self.knee_for(k)))
        return min(1.0, float(at_k / at_knee)) if at_knee > 0 else 0.0


def _head(dim: int, tail: float) -> int:
    return min(dim - 1, int((1 - tail) * dim + 1e-9))
