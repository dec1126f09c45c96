"""A Parquet file, or a folder of shards, with a list column of vectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from eigentrim.arrays import Floats, Ints, as_floats, block_rows, require_dim
from eigentrim.errors import InputError, some
from eigentrim.readers.id_file import ID_COLUMNS
from eigentrim.readers.text import column_of
from eigentrim.readers.vectors import Block

_VECTOR_COLUMNS = ("embedding", "embeddings", "vector", "vectors", "emb", "values")


class ParquetFiles:
    """Shards are read in name order. Columns other than the id and the vector are the payload."""

    def __init__(self, path: Path, column: str | None) -> None:
        self._paths = _shards(path.absolute())
        self._sizes = []
        for shard in self._paths:
            with _opened(shard) as file:
                schema = file.schema_arrow
                column = _vector_column(schema, column, shard)
                self._sizes.append(file.metadata.num_rows)
        self._vector, self._not_payload = column, {column}
        at = column_of(schema.names, ID_COLUMNS)
        self._id = None if at is None else schema.names[at]
        self.count = sum(self._sizes)
        if not self.count:
            raise InputError(f"{path} holds no vectors")
        with _opened(self._paths[int(np.flatnonzero(self._sizes)[0])]) as file:
            self.dim = len(next(file.iter_batches(1, columns=[column]))[0][0].as_py() or ())
        require_dim(self.dim, f"the first vector of {path}")

    def own_ids(self) -> NDArray[Any] | None:
        if self._id is None:
            return None
        self._not_payload.add(self._id)  # under other ids, the column is data like any other
        parts = []
        for shard in self._paths:
            with _opened(shard) as file:
                if self._id not in file.schema_arrow.names:
                    raise InputError(f"{shard} lacks the column {self._id!r} of the other shards")
                for batch in file.iter_batches(columns=[self._id]):
                    ids = batch[0]
                    if ids.null_count or pa.types.is_floating(ids.type):
                        raise InputError(f"{shard}: {self._id!r} must be integers or text, no gaps")
                    if pa.types.is_integer(ids.type):
                        parts.append(ids.to_numpy())
                    else:
                        parts.append(np.array([str(i) for i in ids.to_pylist()], dtype="T"))
        if len({part.dtype for part in parts}) > 1:  # numpy would join them as floats
            parts = [part.astype(object) for part in parts]
        return np.concatenate(parts)

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        offset = 0
        for shard in self._paths:
            with _opened(shard) as file:
                names = file.schema_arrow.names if payloads else []
                others = [
                    name
                    for name in names
                    if name not in self._not_payload and not name.startswith("__index_level")
                ]
                for group in range(file.num_row_groups):
                    end = offset + file.metadata.row_group(group).num_rows
                    if len(_between(rows, offset, end)):
                        yield from self._group(file, group, offset, rows, others, shard)
                    offset = end

    def _group(
        self, file: Any, group: int, offset: int, rows: Ints | range, others: list[str], shard: Path
    ) -> Iterator[Block]:
        size = max(1, block_rows(self.dim) // 4)
        for batch in file.iter_batches(size, [group], [self._vector, *others]):
            chosen = _between(rows, offset, offset + len(batch))
            if len(chosen):
                taken = batch if len(chosen) == len(batch) else batch.take(chosen - offset)
                payloads = taken.select(others).to_pylist() if others else None
                yield Block(chosen, self._matrix(taken[self._vector], chosen, shard), payloads)
            offset += len(batch)

    def _matrix(self, lists: Any, rows: Ints, shard: Path) -> Floats:
        sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
        if (odd := np.flatnonzero(sizes != self.dim)).size:
            raise InputError(
                f"{shard}: the vector in row {rows[odd[0]]} has {sizes[odd[0]]} values, "
                f"where the first has {self.dim}"
            )
        values = lists.flatten().to_numpy(zero_copy_only=False)
        return as_floats(values.reshape(-1, self.dim), "vectors")


def _between(rows: Ints | range, start: int, end: int) -> Ints:
    if isinstance(rows, range):
        return np.arange(max(start, rows.start), min(end, rows.stop))
    return rows[np.searchsorted(rows, start) : np.searchsorted(rows, end)]


def _shards(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = sorted(
        shard
        for shard in path.rglob("*.parquet")
        if shard.is_file() and not any(p[0] in "._" for p in shard.relative_to(path).parts)
    )
    if not found:
        raise InputError(f"{path}: the folder holds no .parquet files")
    return found


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        # A buffer size makes Arrow read a column page by page, not a whole row group at once.
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error})") from error


def _vector_column(schema: Any, wanted: str | None, path: Path) -> str:
    lists = [field for field in schema if hasattr(field.type, "value_field")]
    floats = [f.name for f in lists if pa.types.is_floating(f.type.value_type)]
    numeric = floats + [f.name for f in lists if pa.types.is_integer(f.type.value_type)]
    if wanted is None:
        choices = floats or numeric
        named = [name for name in choices if name.lower() in _VECTOR_COLUMNS]
        if len(named or choices) == 1:
            return str((named or choices)[0])
    elif wanted in numeric:
        return wanted
    raise InputError(
        f"{path}: choose the vector column with --vector; "
        f"its lists of numbers are: {some(numeric) or 'none'}"
    )
