"""Arrays inside a .npz file, or a gzipped .npy."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from eigentrim.arrays import Ints
from eigentrim.errors import InputError, warn
from eigentrim.readers import scratch
from eigentrim.readers.tables.table import Table
from eigentrim.readers.text import kind_of, opened
from eigentrim.readers.vectors import HEAD_ROWS, Block, Choose, MatrixFile, vector_column


class _Unpacked:
    def __init__(self, member: IO[bytes], name: str) -> None:
        try:
            first = np.lib.format.read_magic(member) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0
                if first
                else np.lib.format.read_array_header_2_0
            )
            self.shape, self._fortran, self.dtype = read(member)
        except (ValueError, SyntaxError) as error:
            raise InputError(f"{name} is not a usable array: {error}") from error
        self._name, self._member = name, member
        self._file: IO[bytes] | None = None

    def mapped(self) -> NDArray[Any]:
        self._file = self._file or scratch.copied(self._member, self)
        try:
            return np.memmap(
                self._file, self.dtype, "r", 0, self.shape, "F" if self._fortran else "C"
            )
        except (ValueError, OverflowError) as error:
            raise InputError(f"{self._name} is empty, or shorter than its header says") from error


class ArchiveFile(MatrixFile):
    """Arrays that have one value for each vector are columns: the ids and the payload."""

    def __init__(self, path: Path, column: str | None) -> None:
        self._path, self._asked, self._id = path.absolute(), column, None
        with opened(path) as file:
            members: dict[str, IO[bytes]] = {"vectors": file}
            if kind_of(path) == "npz":
                archive = zipfile.ZipFile(file)
                members = {name[:-4]: archive.open(name) for name in archive.namelist()}
            arrays = {name: _Unpacked(m, f"{path}: {name!r}") for name, m in members.items()}
            matrices = {n: array.dtype.kind for n, array in arrays.items() if len(array.shape) == 2}
            floats, integers = ([n for n in matrices if matrices[n] in k] for k in ("f", "iu"))
            self._vectors = arrays[vector_column(floats, integers, column, path)]
            super().__init__(self._vectors.mapped(), str(path))
            beside = {name: array for name, array in arrays.items() if array.shape == (self.count,)}
            self._pickled = [name for name, array in beside.items() if array.dtype.hasobject]
            self._columns = {n: a.mapped() for n, a in beside.items() if n not in self._pickled}

    def __reduce__(self) -> tuple[Any, ...]:
        made = (ArchiveFile, scratch.stamp_of(self._path), self._path, self._asked)
        return scratch.reopened, made, {"_id": self._id}

    def own_ids(self, choose: Choose) -> NDArray[Any] | None:
        size = min(self.count, HEAD_ROWS)
        head = {name: _plain(cells[:size]).tolist() for name, cells in self._columns.items()}
        head |= {name: [None] * size for name in self._pickled}
        self._id = choose(Table(str(self._path), head, range(size), "row"))  # type: ignore[assignment]
        for name in self._pickled:
            text = f"{self._path}: {name!r} is pickled, so it is not read; save it with dtype=str"
            if name == self._id:
                raise InputError(text)
            warn(text)
        if self._id is None:
            return None
        ids = np.array(_plain(self._columns[self._id]))
        if ids.dtype.kind not in "iuU":
            raise InputError(f"{self._path}: {self._id!r} must be integers or text")
        return ids

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        names = [name for name in self._columns if payloads and name != self._id]
        for block in super().blocks(rows):
            cells = zip(
                *(_plain(self._columns[n][block.rows]).tolist() for n in names), strict=True
            )
            yield replace(block, payloads=[dict(zip(names, c, strict=True)) for c in cells] or None)

    def _take(self, index: slice | Ints) -> NDArray[Any]:
        return self._vectors.mapped()[index]


def _plain(cells: NDArray[Any]) -> NDArray[Any]:
    return np.strings.decode(cells, "utf-8", "replace") if cells.dtype.kind == "S" else cells
