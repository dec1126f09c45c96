"""Full-size stand-ins for compressed vectors, which can be told from real ones."""

import numpy as np

from eigentrim.arrays import Floats, Mask, lengths

_MARKS = 4
_MARK = 1e-3
MARK_TOLERANCE = 1e-5


class Preimages:
    """Builds x with (x − centre) W parallel to a given y.

    Directions that W ignores are free. One pads x to unit length where nothing else can, and
    four carry a small fixed mark, by which a stand-in is known when it comes back.
    """

    def __init__(self, matrix: Floats, centre: Floats) -> None:
        dim, k = matrix.shape
        wide = matrix.astype(np.float64)
        self._inverse = np.linalg.solve(wide.T @ wide, wide.T)  # (k, d)
        self._centre = centre.astype(np.float64)
        free = min(dim - k, _MARKS + 1)
        seeds = np.sin(np.outer(np.arange(1, dim + 1) ** 2, np.sqrt(np.arange(2, free + 2))))
        ignored = np.linalg.qr(seeds - self._inverse.T @ (wide.T @ seeds))[0]  # (d, free)
        self._padding = ignored[:, :1].sum(axis=1)
        self.probes = ignored[:, 1:] if free > _MARKS else ignored[:, :0]
        self._mark = _MARK * self.probes.sum(axis=1)
        self._centre_probes = (self._centre @ self.probes).astype(np.float32)
        self.unit_probes = self._centre_probes + _MARK

    def of_directions(self, stored: Floats) -> Floats:
        """centre + t pinv(W) y, with the t > 0 that gives length 1."""
        base, rays = self._centre + self._mark, stored @ self._inverse
        a, b, c = lengths(rays) ** 2, rays @ base, base @ base - 1
        t = (np.sqrt(np.maximum(b * b - a * c, 0)) - b) / np.where(a > 0, a, 1)
        return np.where(a[:, None] > 0, base + t[:, None] * rays, 0)  # type: ignore[no-any-return]

    def of_points(self, stored: Floats, unit: bool) -> Floats:
        """centre + pinv(W) y, for transforms that keep lengths."""
        points: Floats = self._centre + stored @ self._inverse
        size = lengths(points)[:, None]
        if not unit:
            return points + size * self._mark  # type: ignore[no-any-return]
        spare = np.sqrt(np.maximum(1 - size**2 - self._mark @ self._mark, 0))
        return np.where(size > 0, points + self._mark + spare * self._padding, 0)  # type: ignore[no-any-return]

    def marked(self, probed: Floats, size: Floats, unit: bool) -> Mask:
        """Which vectors are stand-ins, from their products with `probes` and their lengths."""
        if not self.probes.size:
            return np.zeros(len(probed), bool)
        expected = size * self.unit_probes if unit else self._centre_probes + _MARK * size
        return np.less(np.abs(probed - expected), MARK_TOLERANCE * size).all(axis=1)  # type: ignore[no-any-return]
