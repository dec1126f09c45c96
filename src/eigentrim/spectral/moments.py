"""A mean and covariance, streamed in constant memory."""

import numpy as np
from scipy.linalg.blas import ssyrk

from eigentrim.arrays import Floats


class Moments:
    """Blocks are multiplied in float32, for speed, and summed in float64.

    Each is first shifted by an estimate of the mean, so a large shared offset does not cost the
    products their precision. A column of ones makes the same product give the sums and the count.
    """

    def __init__(self, dim: int) -> None:
        self.count = 0
        self._shift = np.zeros(dim, np.float32)
        self._upper: Floats = np.zeros((dim + 1, dim + 1), order="F")

    def add(self, block: Floats) -> None:
        if not len(block):
            return
        if not self.count:
            self._shift = block.mean(axis=0, dtype=np.float64).astype(np.float32)
        shifted = np.empty((len(block), len(self._upper)), np.float32)
        shifted[:, -1] = 1
        np.subtract(block, self._shift, out=shifted[:, :-1])
        self._upper += ssyrk(1.0, shifted.T)
        self.count += len(block)

    def merge(self, other: Moments) -> None:
        if not self.count:
            self._shift = other._shift
        move = np.append(other._shift.astype(np.float64) - self._shift, 0)
        cross = np.outer(other._upper[:, -1] + other.count / 2 * move, move)
        self._upper = self._upper + other._upper + np.triu(cross + cross.T)
        self.count += other.count

    @property
    def mean(self) -> Floats:
        mean: Floats = self._shift + self._upper[:-1, -1] / self.count
        return mean

    @property
    def covariance(self) -> Floats:
        upper, sums = self._upper[:-1, :-1], self._upper[:-1, -1]
        scatter: Floats = upper + upper.T
        np.fill_diagonal(scatter, upper.diagonal())
        scatter -= np.outer(sums, sums / self.count)
        return scatter / max(self.count - 1, 1)
