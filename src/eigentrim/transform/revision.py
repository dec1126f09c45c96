"""What `retune` stores beside a transform: its newest query side, and the one before that.

The transform itself is never rewritten, so a reader that knows nothing of this is merely older.
"""

from dataclasses import replace
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from eigentrim.errors import InputError
from eigentrim.scores import Calibration
from eigentrim.transform import record
from eigentrim.transform.core import Transform

NOTE = "revision"


class QuerySide(BaseModel):
    model_config = ConfigDict(frozen=True)

    fit: record.FitRecord
    calibration: Calibration
    query_matrix: str
    query_bias: str

    @classmethod
    def of(cls, transform: Transform) -> Self:
        if transform.query_matrix is None or transform.query_bias is None:
            raise TypeError("a revision has a query matrix")
        return cls(
            fit=transform.fit.model_copy(update={"documents": None}),  # large, and never changed
            calibration=transform.calibration,
            query_matrix=record.encode(transform.query_matrix, "<f2"),
            query_bias=record.encode(transform.query_bias, "<f4"),
        )


class Revision(BaseModel):
    """A side that is None is the one that the collection was migrated with."""

    model_config = ConfigDict(frozen=True)

    format: int = 1
    fingerprint: str
    number: int = Field(ge=0)
    current: QuerySide | None = None
    previous: QuerySide | None = None

    @classmethod
    def read(cls, migrated: Transform, text: str | None, of: object) -> Self:
        """One that was left by another transform in the same place counts for nothing."""
        found = None if text is None else record.unsealed(cls, text, f"the revision of {of}")
        if found is None or found.fingerprint != migrated.fingerprint:
            return cls(fingerprint=migrated.fingerprint, number=migrated.revision)
        return found

    def followed_by(self, tuned: Transform) -> Self:
        changes = {"current": QuerySide.of(tuned), "previous": self.current}
        return self.model_copy(update={"number": self.number + 1, **changes})

    def undone(self) -> Self:
        """The number still rises, so that it never names two query sides."""
        changes = {"current": self.previous, "previous": None}
        return self.model_copy(update={"number": self.number + 1, **changes})

    def applied_to(self, migrated: Transform) -> Transform:
        if (side := self.current) is None:
            same = self.number == migrated.revision
            return migrated if same else replace(migrated, revision=self.number)
        try:
            return replace(
                migrated,
                fit=side.fit.model_copy(update={"documents": migrated.fit.documents}),
                calibration=side.calibration,
                query_matrix=record.decode(side.query_matrix, "<f2", migrated.matrix.shape),
                query_bias=record.decode(side.query_bias, "<f4", (migrated.k,)),
                revision=self.number,
            )
        except ValueError as error:
            raise InputError(f"revision {self.number} is damaged: {error}") from error


def revised(migrated: Transform, text: str | None, of: object) -> Transform:
    return Revision.read(migrated, text, of).applied_to(migrated)
