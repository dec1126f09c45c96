"""A basis that suits the queries, learned from the documents that they find at full size."""

import numpy as np
from scipy.linalg import eigh

from eigentrim.arrays import Floats, unit
from eigentrim.spectral.spectrum import Spectrum

_LEAST_SPAN = 768
# These three were chosen on the training queries of five data sets.
_EXPLAINED = 0.8
"""A best match is nearer to its query than a true answer is, so it is credited with less."""
_FLOOR = 0.3
_QUERIES_PER_DIMENSION = 6
"""With this many, the noise that was measured counts as much as the prior, that it is even."""


def distil(spectrum: Spectrum, gamma: float, k: int, queries: Floats, matches: Floats) -> Floats:
    """(d, k), from (n, d) centred queries and each one's best match, which is not centred.

    What a query does not share with its match is noise. In the tempered space, directions are
    weighted by that noise's covariance to the power −½, and the k strongest are then kept.
    """
    span = min(spectrum.rank, max(_LEAST_SPAN, 2 * k))
    weights = spectrum.prior(span, gamma)
    tempering = spectrum.matrix(weights).astype(np.float32)
    asked = unit(queries.astype(np.float32) @ tempering)
    found = unit((matches - spectrum.mean.astype(np.float32)) @ tempering)
    found -= found.mean(axis=0)
    share = np.vdot(asked, found) / max(float(np.vdot(found, found)), 1e-30)
    noise = asked - _EXPLAINED * share * found
    values, directions = eigh(noise.T @ noise, driver="evd")
    values = values / max(float(values.mean()), 1e-30)
    shrunken = values + _FLOOR + _QUERIES_PER_DIMENSION * span / len(queries)
    damping = (directions / np.sqrt(shrunken)) @ directions.T
    variances = (spectrum.values[:span] * weights).astype(np.float32)
    strongest = eigh((damping * variances) @ damping, driver="evd")[1][:, ::-1][:, :k]
    return tempering @ (damping @ strongest)  # type: ignore[no-any-return]
