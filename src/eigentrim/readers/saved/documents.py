"""An index, joined to the documents that were saved beside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigentrim.arrays import Ints
from eigentrim.errors import InputError, warn
from eigentrim.ids import PointId
from eigentrim.readers.vectors import Block, Choose, VectorFile


@dataclass(frozen=True)
class Documents:
    framework: str
    path: Path
    by_label: dict[str, tuple[PointId, dict[str, Any]]]
    """By what the index calls it, each document's id and payload. A payload is what
    the framework's own Qdrant store would write."""
    forgets: bool = False
    """The framework deletes a document and leaves its vector in the index."""
    cosine: bool = False
    """It normalises queries, which its index does not show."""


class SavedStore:
    def __init__(self, index: VectorFile, documents: Documents) -> None:
        own, known = index.own_ids(lambda table: next(iter(table.columns))), documents.by_label
        labels = list(map(str, range(index.count) if own is None else own.tolist()))
        self._rows = np.flatnonzero([label in known for label in labels])
        self._index, self._documents = index, [known[labels[row]] for row in self._rows]
        self.count, self.dim = len(self._rows), index.dim
        text = f"{documents.path} has {len(known):,} documents for {index.count:,} vectors"
        if self.count != len(known) or (self.count != index.count and not documents.forgets):
            raise InputError(f"{text}, and they do not pair up; they were not saved together")
        if self.count != index.count:
            warn(f"{text}; the vectors of deleted documents are left out")

    def own_ids(self, choose: Choose) -> NDArray[Any]:
        return np.array([point_id for point_id, _ in self._documents], dtype=object)

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        for block in self._index.blocks(self._rows[np.asarray(rows, np.int64)]):
            ours = np.searchsorted(self._rows, block.rows)
            found = [self._documents[row][1] for row in ours] if payloads else None
            yield Block(ours, block.vectors, found)
