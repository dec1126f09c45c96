"""Tables in text with a vector a row: in one cell, or in a column for each dimension."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from eigentrim.arrays import Ints, as_floats, require_dim
from eigentrim.errors import InputError
from eigentrim.readers import roles, scratch, vectors
from eigentrim.readers.id_file import typed_ids
from eigentrim.readers.qrels.grades import as_number
from eigentrim.readers.shards import require_one_order
from eigentrim.readers.tables.opening import chunks_of
from eigentrim.readers.tables.table import Expected, Table, of_records
from eigentrim.readers.vectors import HEAD_ROWS, Block, Choose, MatrixFile

_RECORDS = Expected(
    (*vectors.VECTOR_NAMES, *roles.OWN_ID, *roles.DOCUMENT_ID, *roles.QUERY_ID, *roles.TEXT),
    members=("embedding_dict",),
)
_BRACKETED = re.compile(r"\w*[\[({]+(.*?)[\])}]+(,\s*dtype.*)?\)?", re.S)
_TYPED = str.maketrans(",\uff0e−", "..-")
_FEWEST_COLUMNS = 4


class RecordFiles(MatrixFile):
    """Parsing is the slow part, so it is done once, into a matrix and a file of payloads."""

    def __init__(self, paths: Sequence[Path], column: str | None) -> None:
        self._paths, self._asked = tuple(path.absolute() for path in paths), column
        self._id: str | None = None
        self.dim, sizes = 0, [np.zeros(1, np.int64)]
        names: list[str] = []
        with (
            scratch.scratch_file(self) as self._vectors,
            scratch.scratch_file(self) as self._records,
        ):
            for path in paths:
                for chunk in filter(len, chunks_of(path, _RECORDS, streamed=True)):
                    names = names or _vector_columns(chunk, column, path)
                    self._vectors.write(self._matrix_of(chunk, names).data)
                    records = [_encoded(chunk, *pair) for pair in enumerate(_others(chunk, names))]
                    self._records.write(b"".join(records))
                    sizes.append(np.fromiter(map(len, records), np.int64))
                    self._textual = chunk.textual
        self._ends = np.cumsum(np.concatenate(sizes))
        if not names:
            raise InputError(f"{paths[0]} holds no vectors")
        super().__init__(self._take(slice(None)), str(paths[0]))

    def __reduce__(self) -> tuple[Any, ...]:
        stamps = tuple(map(scratch.stamp_of, self._paths))
        return scratch.reopened, (RecordFiles, stamps, self._paths, self._asked), {"_id": self._id}

    def _matrix_of(self, chunk: Table, names: list[str]) -> NDArray[Any]:
        columns = [chunk.columns.get(name) or [None] * len(chunk) for name in names]
        cells: Any = columns[0] if len(names) == 1 else zip(*columns, strict=True)
        rows = []
        for row, cell in enumerate(cells):
            if (found := _numbers(cell)) is None:
                cause = "is cut short by '...'" if "..." in str(cell) else "is not all numbers"
                raise chunk.error(row, f"the vector {cause}: {str(cell)[:60]!r}")
            if len(found) != (self.dim or len(found)):
                raise chunk.error(row, f"{len(found)} values, where the first has {self.dim}")
            rows.append(found)
        if not self.dim:
            self.dim = len(rows[0])
            require_dim(self.dim, f"the first vector of {chunk.origin}")
            if any(len(row) != self.dim for row in rows):
                return self._matrix_of(chunk, names)
            vectors.require_coordinates(np.array(rows), chunk.origin)
        return as_floats(rows, "vectors")

    def _take(self, index: slice | Ints) -> NDArray[Any]:
        return np.memmap(self._vectors, np.float32, "r").reshape(-1, self.dim)[index]

    def _payloads(self, rows: Ints | range) -> list[dict[str, Any]]:
        data, ends = np.memmap(self._records, mode="r").data, self._ends
        return [from_json(bytes(data[ends[row] : ends[row + 1]])) for row in rows]

    def own_ids(self, choose: Choose) -> NDArray[Any] | None:
        origin = str(self._paths[0] if len(self._paths) == 1 else self._paths[0].parent)
        head = range(min(self.count, HEAD_ROWS))
        name = self._id = choose(of_records(self._payloads(head), head, origin, "row"))
        if name is None:
            require_one_order(self._paths)
            return None
        parts = (
            range(at, min(at + HEAD_ROWS, self.count)) for at in range(0, self.count, HEAD_ROWS)
        )
        cells = [record.get(name) for part in parts for record in self._payloads(part)]
        ids = roles.ids_in(Table(origin, {name: cells}, range(1, self.count + 1), "record"), name)
        quoted = not self._textual and any(isinstance(cell, str) for cell in cells)
        return np.array(ids, dtype="T") if quoted else typed_ids(ids)

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        for block in super().blocks(rows):
            records = self._payloads(block.rows) if payloads else []
            for record in records:
                record.pop(self._id or "", None)
            yield replace(block, payloads=records or None)


def _numbers(cell: Any) -> NDArray[Any] | None:
    """A list of numbers; or one in text, as JSON, Python, numpy or PostgreSQL writes it."""
    try:
        if isinstance(cell, str):
            inner = found[1] if cell[:1] != "[" and (found := _BRACKETED.fullmatch(cell)) else cell
            try:
                cell = from_json(cell) if cell[:1] == "[" else from_json(f"[{inner}]")
            except ValueError:
                cell = re.sub(r"np\.float\d+|[\[\](),;|]", " ", inner).split()
        if cell and isinstance(cell[0], str):
            cell = [float(part.translate(_TYPED)) for part in cell]
        array = np.array(cell)
    except ValueError, TypeError, KeyError, AttributeError:
        return None
    array = array[0] if array.ndim == 2 and len(array) == 1 else array
    return array if array.ndim == 1 and array.dtype.kind in "fiu" else None


def _vector_columns(chunk: Table, asked: str | None, path: Path) -> list[str]:
    first = {name: cells[0] for name, cells in chunk.columns.items()}
    single = [name for name, cell in first.items() if as_number(cell) is not None]
    if asked is None and not chunk.headed and len(single) > 1:
        names = list(first)
        whole = [roles.Values(chunk.columns[name]) for name in names[:2]]
        fractional = "." in str(first[names[1]]) or not whole[1].integers or not whole[1].keys
        keyed = names[0] not in single or (whole[0].integers and whole[0].unique and fractional)
        return names[keyed:]
    lists = {n: v for n, c in first.items() if n not in single and (v := _numbers(c)) is not None}
    lists = {n: v for n, v in lists.items() if len(v) > 1 or n.lower() in vectors.VECTOR_NAMES}
    cut = [n for n, c in first.items() if n.lower() in vectors.VECTOR_NAMES and "..." in str(c)]
    floats = [name for name, values in lists.items() if values.dtype.kind == "f"] + cut
    # Columns such as dim_0, dim_1 and so on.
    runs = groupby(first, lambda name: re.sub(r"\d+$", "#", name))
    series = {stem.rstrip("#_. "): list(names) for stem, names in runs if stem.endswith("#")}
    series = {stem: names for stem, names in series.items() if len(names) >= _FEWEST_COLUMNS}
    name = vectors.vector_column(
        [*floats, *series], [name for name in lists if name not in floats], asked, path
    )
    return sorted(series.get(name, [name]), key=lambda name: (len(name), name))


def _others(chunk: Table, vector: list[str]) -> Iterator[Mapping[str, Any]]:
    names = [name for name in chunk.columns if name not in vector]
    if chunk.records:
        return ({n: record[n] for n in names if n in record} for record in chunk.records)
    columns = {name: chunk.columns[name] for name in names}
    if not chunk.headed and len(names) == 1:
        columns = {"id": columns[names[0]]}
    # A data frame's unnamed index is no part of the data, unless it holds the ids.
    columns = {n: c for n, c in columns.items() if not (roles.is_index(n) and roles.ascends(c))}
    return ({name: cells[row] for name, cells in columns.items()} for row in range(len(chunk)))


def _encoded(chunk: Table, row: int, record: Mapping[str, Any]) -> bytes:
    try:
        return to_json(record)
    except ValueError as error:
        raise chunk.error(row, f"this cannot be a payload ({error})") from error
