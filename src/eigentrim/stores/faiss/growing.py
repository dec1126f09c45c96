"""An array that is appended to, at a cost that does not depend on its length."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Growing:
    def __init__(self, dtype: DTypeLike) -> None:
        self._room: NDArray[Any] = np.zeros(0, dtype)
        self.values = self._room

    def extend(self, count: int) -> NDArray[Any]:
        """Add `count` zeros, and give them to be filled in."""
        start = len(self.values)
        if start + count > len(self._room):  # the spare room takes no memory until it is used
            self._room = np.zeros(2 * (start + count), self._room.dtype)
            self._room[:start] = self.values
        self.values = self._room[: start + count]
        return self.values[start:]
