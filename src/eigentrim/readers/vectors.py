"""Vector files, read a block at a time: .npy, .fvecs and Parquet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from eigentrim.arrays import Floats, Ints, as_floats, block_rows, require_dim
from eigentrim.errors import InputError
from eigentrim.readers.id_file import ID_COLUMNS
from eigentrim.readers.text import existing


@dataclass(frozen=True)
class Block:
    rows: Ints
    vectors: Floats
    payloads: list[dict[str, Any]] | None = None


class VectorFile(Protocol):
    count: int
    dim: int

    def own_ids(self) -> NDArray[Any] | None:
        """The ids stored beside the vectors, if the format has any."""

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        """The given rows, which ascend."""


class MatrixFile:
    """Anything that can be seen as one matrix: an array, or a file that is mapped as one."""

    def __init__(self, matrix: NDArray[Any], name: str) -> None:
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
            raise InputError(
                f"{name} must hold a matrix of numbers, one vector a row, "
                f"not {matrix.dtype} of shape {matrix.shape}"
            )
        self.count, self.dim = matrix.shape
        require_dim(self.dim, name)
        self._matrix = matrix

    def own_ids(self) -> None:
        return None

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        step = block_rows(self.dim)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            chosen = np.arange(part.start, part.stop) if isinstance(part, range) else part
            first, last = int(chosen[0]), int(chosen[-1])
            index = slice(first, last + 1) if last - first + 1 == len(chosen) else chosen
            yield Block(chosen, as_floats(self._take(index), "vectors"))

    def _take(self, index: slice | Ints) -> NDArray[Any]:
        return self._matrix[index]


class _MappedFile(MatrixFile):
    _path: Path

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the path, not the data."""
        return type(self), (self._path.absolute(),)


class NpyFile(_MappedFile):
    def __init__(self, path: Path) -> None:
        self._path = path
        super().__init__(self._map(), str(path))

    def _map(self) -> NDArray[Any]:
        try:
            return np.atleast_2d(np.lib.format.open_memmap(self._path, mode="r"))
        except (ValueError, EOFError, OverflowError, SyntaxError) as error:
            cause = str(error).splitlines()[0]
            if "Python objects" in cause:
                cause = "it holds pickled objects, which are never loaded; save a float array"
            elif "greater than file size" in cause:
                cause = "it is shorter than its header says"
            raise InputError(f"{self._path} is not a usable .npy file: {cause}") from error

    def _take(self, index: slice | Ints) -> NDArray[Any]:
        # Each block has a mapping of its own, so the pages it touched go when it does.
        return self._map()[index]


class FvecsFile(_MappedFile):
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self.dim = int.from_bytes(file.read(4), "little", signed=True)
        require_dim(self.dim, str(path))
        if path.stat().st_size % (4 * self.dim + 4):
            raise InputError(f"{path} is not a whole number of {self.dim}-dimensional vectors")
        super().__init__(self._map()[:, 1:], str(path))

    def _map(self) -> NDArray[Any]:
        return np.memmap(self._path, "<f4", mode="r").reshape(-1, self.dim + 1)

    def _take(self, index: slice | Ints) -> NDArray[Any]:
        records = self._map()[index]
        if (records[:, 0].view("<i4") != self.dim).any():
            raise InputError(f"{self._path}: not every vector has {self.dim} dimensions")
        return records[:, 1:]


def open_vectors(
    location: str | Path, column: str | None = None, id_names: Sequence[str] = ID_COLUMNS
) -> VectorFile:
    path = existing(location)
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in (".parquet", ".pq"):
        from eigentrim.readers.parquet import ParquetFiles

        return ParquetFiles(path, column, id_names)
    if suffix == ".npy":
        return NpyFile(path)
    if suffix == ".fvecs":
        return FvecsFile(path)
    raise InputError(
        f"{path}: vectors are read from .npy, .fvecs or .parquet files; query texts need --embed"
    )
