"""Matrices of vectors, read a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from eigentrim.arrays import Floats, Ints, as_floats, block_rows, require_dim
from eigentrim.errors import InputError, some
from eigentrim.readers.shards import require_one_order
from eigentrim.readers.tables.table import Table

Choose = Callable[[Table], str | None]
"""Given a table's first rows, names its column of ids if it has one."""

VECTOR_NAMES = ("embedding", "embeddings", "vector", "vectors", "emb", "values")
HEAD_ROWS = 8192
_BIT_ROWS = 256


@dataclass(frozen=True)
class Block:
    rows: Ints
    vectors: Floats
    payloads: list[dict[str, Any]] | None = None


class VectorFile(Protocol):
    count: int
    dim: int

    def own_ids(self, choose: Choose) -> NDArray[Any] | None:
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
        require_coordinates(matrix[:_BIT_ROWS], name)
        self._matrix = matrix

    def own_ids(self, choose: Choose) -> NDArray[Any] | None:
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
            return np.atleast_2d(np.lib.format.open_memmap(self._path, mode="r"))  # type: ignore[no-any-return]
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


class Stacked:
    """Several files, one below the other."""

    def __init__(self, files: Sequence[VectorFile], paths: Sequence[Path]) -> None:
        self._files, self._paths = files, paths
        self.count, self.dim = sum(file.count for file in files), files[0].dim
        for file, path in zip(files, paths, strict=True):
            if file.dim != self.dim:
                raise InputError(f"{path} has {file.dim} dimensions, but {paths[0]} {self.dim}")

    def own_ids(self, choose: Choose) -> NDArray[Any] | None:
        parts = [ids for file in self._files if (ids := file.own_ids(choose)) is not None]
        if not parts:
            require_one_order(self._paths)
        return joined_ids(parts) if parts else None

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        offset = 0
        for file in self._files:
            for block in file.blocks(between(rows, offset, offset + file.count) - offset, payloads):
                yield replace(block, rows=block.rows + offset)
            offset += file.count


def between(rows: Ints | range, start: int, end: int) -> Ints:
    if isinstance(rows, range):
        return np.arange(max(start, rows.start), min(end, rows.stop))
    return rows[np.searchsorted(rows, start) : np.searchsorted(rows, end)]


def joined_ids(parts: list[NDArray[Any]]) -> NDArray[Any]:
    if len({part.dtype for part in parts}) > 1:  # numpy would join them as floats
        parts = [part.astype(object) for part in parts]
    return np.concatenate(parts)


def vector_column(floats: list[str], integers: list[str], asked: str | None, path: Path) -> str:
    """Of the columns that hold lists of numbers, the one to compress."""
    if asked is None:
        choices = floats or integers
        named = [name for name in choices if name.lower() in VECTOR_NAMES]
        if len(named or choices) == 1:
            return (named or choices)[0]
    elif asked in floats + integers:
        return asked
    if not floats + integers:
        raise InputError(f"{path} has no column of vectors; query texts need --embed")
    raise InputError(
        f"{path}: choose the vector column with --vector; "
        f"its lists of numbers are: {some(floats + integers)}"
    )


def require_coordinates(first: NDArray[Any], name: object) -> None:
    """A quantised coordinate is seldom extreme, which ties its top two bits; packing does not."""
    if first.dtype.kind not in "iu" or first.size < 2048 or len(first) < 32:
        return
    if not 128 <= int(first.max()) - int(first.min()) < 256:
        return
    top, second, low = (first.astype(int) >> bit & 1 for bit in (7, 6, 0))
    tie = np.abs((top * second).mean(axis=0) - top.mean(axis=0) * second.mean(axis=0)).mean()
    if top.var(axis=0).mean() > 0.8 * low.var(axis=0).mean() > 5 * tie:
        raise InputError(
            f"{name}: these bytes look like packed bits, not coordinates; give the original "
            "vectors, or numpy.unpackbits(x, axis=1). If they are coordinates, save them as floats"
        )
