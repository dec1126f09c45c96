"""The labels under which the index file holds points. None is ever given to a second id."""

from collections.abc import Sequence
from itertools import pairwise

from pydantic import BaseModel, ConfigDict

from eigentrim.errors import StoreError
from eigentrim.ids import PointId

_AMPLE = 2**44


class Labelling(BaseModel):
    """Deleted points leave no trace, so two ranges stand for every label that was ever given."""

    model_config = ConfigDict(frozen=True)

    unused: tuple[int, int] = (0, 2**63)
    """A range in which no label has been given. Ids that are not their own count up in it."""
    counted: tuple[int, int] = (0, 0)
    """The range that holds all those counted out. An integer in it cannot be its own."""

    def labels(self, ids: Sequence[PointId], kept: Sequence[int]) -> tuple[list[int], Labelling]:
        """For `ids`, some of which have `kept` labels and the others −1; and what follows this."""
        low, high = self.counted
        labels = [
            i if label < 0 and isinstance(i, int) and (0 <= i < low or high <= i < 2**63) else label
            for i, label in zip(ids, kept, strict=True)
        ]
        first, end = self.beside(labels).unused
        if (last := first + labels.count(-1)) > end:
            raise StoreError("its integer ids leave no labels for others; migrate to a new folder")
        fresh = iter(range(first, last))
        counted = self.counted if last == first else (low if low < high else first, last)
        labels = [next(fresh) if label < 0 else label for label in labels]
        return labels, Labelling(unused=(last, end), counted=counted)

    def beside(self, labels: Sequence[int]) -> Labelling:
        """Keep the first ample gap that `labels` leave in the unused range, or else the widest."""
        first, end = self.unused
        inside = sorted(label for label in labels if first <= label < end)
        gaps = pairwise([first - 1, *inside, end])
        below, end = max(gaps, key=lambda gap: min(gap[1] - gap[0], _AMPLE))
        return Labelling(unused=(below + 1, end), counted=self.counted)
