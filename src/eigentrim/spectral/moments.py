"""A mean and covariance, streamed in constant memory."""

import numpy as np

from eigentrim.arrays import Floats


class Moments:
    """Blocks are multiplied in float32, for speed, and summed in float64.

    Each is first shifted by an estimate of the mean, so a large shared offset does not cost
    the products their precision.
    """

    def __init__(self, dim: int) -> None:
        self.count = 0
        self._shift = np.zeros(dim, np.float32)
        self._sum = np.zeros(dim)
        self._products = np.zeros((dim, dim))

    def add(self, block: Floats) -> None:
        if not len(block):
            return
        if not self.count:
            self._shift = block.mean(axis=0, dtype=np.float64).astype(np.float32)
        shifted = block - self._shift
        self._sum += np.ones(len(block), np.float32) @ shifted
        self._products += shifted.T @ shifted
        self.count += len(block)

    def merge(self, other: "Moments") -> None:
        if not self.count:
            self._shift = other._shift
        move = other._shift.astype(np.float64) - self._shift
        cross = np.outer(other._sum + other.count / 2 * move, move)
        self._products = self._products + other._products + cross + cross.T
        self._sum = self._sum + other._sum + other.count * move
        self.count += other.count

    @property
    def mean(self) -> Floats:
        return self._shift + self._sum / self.count

    @property
    def covariance(self) -> Floats:
        scatter = self._products - np.outer(self._sum, self._sum) / self.count
        return scatter / max(self.count - 1, 1)
