"""The labels under which the index file holds points. None is ever given to a second id."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict

from eigentrim.ids import PointId

_RESERVED = range(2**63 - 2**50, 2**63 - 2**49)
"""Room to count on in, however large the integer ids are."""


class Labelling(BaseModel):
    """Deleted points leave no trace, so two ranges stand for every label that was ever given."""

    model_config = ConfigDict(frozen=True)

    next: int = 0
    counted: tuple[int, int] = (0, 0)
    """The range in which labels have been counted out. An integer in it cannot be its own."""

    def labels(self, ids: Sequence[PointId], kept: Sequence[int]) -> tuple[list[int], "Labelling"]:
        """For `ids`, some of which have `kept` labels and the others −1; and what follows this."""
        low, high = self.counted
        labels = [
            i
            if label < 0
            and isinstance(i, int)
            and 0 <= i < 2**63
            and not (low <= i < high or i in _RESERVED)
            else label
            for i, label in zip(ids, kept, strict=True)
        ]
        first = self.above(labels).next
        last = first + labels.count(-1)
        fresh = iter(range(first, last))
        counted = self.counted if last == first else (low if low < high else first, last)
        labels = [next(fresh) if label < 0 else label for label in labels]
        return labels, Labelling(next=last, counted=counted)

    def above(self, labels: Sequence[int]) -> "Labelling":
        top = max((label for label in labels if label < _RESERVED.start), default=-1)
        return Labelling(next=max(self.next, top + 1), counted=self.counted)
