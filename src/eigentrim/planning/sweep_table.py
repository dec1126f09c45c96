"""What a sweep found."""

import csv
import io

from pydantic import BaseModel, ConfigDict


class Cell(BaseModel):
    """One method at one k. A query's score is its mean over the seeds."""

    model_config = ConfigDict(frozen=True)

    method: str
    k: int
    score: float | None = None
    """None if the method could not be fitted; `note` says why."""
    sd: float | None = None
    """Over the seeds, if they matter to the method."""
    by_seed: tuple[float, ...] = ()
    kept: float | None = None
    """The share of the uncompressed score."""
    gamma: float | None = None
    stored: float | None = None
    """The mean number of dimensions. RRC drops some, and null directions are left out."""
    p_against: float | None = None
    """Of the two-sided paired t-test against the sweep's `against` at the same k."""
    p_uncompressed: float | None = None
    note: str = ""


class Sweep(BaseModel):
    model_config = ConfigDict(frozen=True)

    measure: str
    documents: int
    input_dim: int
    queries: int
    """How many were scored."""
    training_queries: int | None
    """None where there were none apart, and the scored ones were cross-fitted."""
    seeds: tuple[int, ...]
    against: str
    uncompressed: float
    cells: tuple[Cell, ...]

    def cell(self, method: str, k: int) -> Cell:
        return {(cell.method, cell.k): cell for cell in self.cells}[method, k]

    def rows(self) -> list[dict[str, object]]:
        """A flat record a cell, as for a data frame."""
        shared = self.model_dump(include={"measure", "queries", "against", "uncompressed"})
        return [cell.model_dump(exclude={"by_seed"}) | shared for cell in self.cells]

    def to_csv(self) -> str:
        rows, text = self.rows(), io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()
