"""A Parquet file, or a folder of shards, with a list column of vectors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from eigentrim.arrays import Floats, Ints, as_floats, block_rows, require_dim
from eigentrim.errors import InputError, some
from eigentrim.readers.shards import named_ranges, partitions, require_one_order, shards_of
from eigentrim.readers.text import column_of
from eigentrim.readers.vectors import Block

_VECTOR_COLUMNS = ("embedding", "embeddings", "vector", "vectors", "emb", "values")
_UNNAMED_INDEX = "__index_level_"


class ParquetFiles:
    """Shards are read in name order. Columns other than the id and the vector are the payload."""

    def __init__(self, path: Path, column: str | None, id_names: Sequence[str]) -> None:
        self._root = path.absolute()
        self._paths, self._sizes = shards_of(self._root), []
        for shard in self._paths:
            with _opened(shard) as file:
                schema = file.schema_arrow
                column = _vector_column(schema, column, shard)
                self._sizes.append(file.metadata.num_rows)
        self._vector, self._not_payload = column, {column}
        self._id = _id_column(schema, id_names)
        if self._id is None:
            require_one_order(self._paths)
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
                if self._id in file.schema_arrow.names:
                    batches = file.iter_batches(columns=[self._id])
                    parts += [_as_ids(batch[0], f"{shard}: {self._id!r}") for batch in batches]
                elif (ids := named_ranges(file.schema_arrow).get(self._id)) is not None:
                    parts.append(np.arange(ids.start, ids.stop, ids.step))
                else:
                    raise InputError(f"{shard} lacks the column {self._id!r} of the other shards")
        if len({part.dtype for part in parts}) > 1:  # numpy would join them as floats
            parts = [part.astype(object) for part in parts]
        return np.concatenate(parts)

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        offset = 0
        for shard, size in zip(self._paths, self._sizes, strict=True):
            with _opened(shard) as file:
                blocks = self._blocks_of(file, offset, rows, payloads, shard)
                yield from self._completed(blocks, file, offset, shard) if payloads else blocks
            offset += size

    def _blocks_of(
        self, file: Any, offset: int, rows: Ints | range, payloads: bool, shard: Path
    ) -> Iterator[Block]:
        others = [
            name
            for name in (file.schema_arrow.names if payloads else [])
            if name not in self._not_payload and not name.startswith(_UNNAMED_INDEX)
        ]
        size = max(1, block_rows(self.dim) // 4)
        for group in range(file.num_row_groups):
            at, offset = offset, offset + file.metadata.row_group(group).num_rows
            if not len(_between(rows, at, offset)):
                continue
            for batch in file.iter_batches(size, [group], [self._vector, *others]):
                if len(chosen := _between(rows, at, at + len(batch))):
                    taken = batch if len(chosen) == len(batch) else batch.take(chosen - at)
                    members = taken.select(others).to_pylist() if others else None
                    yield Block(chosen, self._matrix(taken[self._vector], chosen, shard), members)
                at += len(batch)

    def _completed(
        self, blocks: Iterator[Block], file: Any, offset: int, shard: Path
    ) -> Iterator[Block]:
        """Add to the payloads the columns that the shard's path and metadata hold."""
        shared, ranges = partitions(shard, self._root), named_ranges(file.schema_arrow)
        ranges = {name: values for name, values in ranges.items() if name not in self._not_payload}
        for block in blocks:
            if shared or ranges:
                pairs = zip(block.rows - offset, block.payloads or repeat({}), strict=False)
                payloads = [
                    {**shared, **{name: values[row] for name, values in ranges.items()}, **own}
                    for row, own in pairs
                ]
                block = replace(block, payloads=payloads)
            yield block

    def _matrix(self, lists: Any, rows: Ints, shard: Path) -> Floats:
        lists = getattr(lists, "storage", lists)  # of a tensor column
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


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        # A buffer size makes Arrow read a column page by page, not a whole row group at once.
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, OverflowError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error})") from error


def _id_column(schema: Any, wanted: Sequence[str]) -> str | None:
    """By its name; failing that, a data frame's index of text."""
    names: list[str] = [*schema.names, *named_ranges(schema)]
    if (at := column_of(names, wanted)) is not None:
        return names[at]
    indexes = [field for field in schema if field.name.startswith(_UNNAMED_INDEX)]
    return indexes[0].name if len(indexes) == 1 and "string" in str(indexes[0].type) else None


def _as_ids(ids: Any, what: str) -> NDArray[Any]:
    if ids.null_count or pa.types.is_floating(ids.type) or "binary" in str(ids.type):
        raise InputError(f"{what} must be integers, text or UUIDs, with no gaps")
    if pa.types.is_integer(ids.type):
        return ids.to_numpy()  # type: ignore[no-any-return]
    return np.array([str(i) for i in ids.to_pylist()], dtype="T")


def _vector_column(schema: Any, wanted: str | None, path: Path) -> str:
    types = {field.name: getattr(field.type, "storage_type", field.type) for field in schema}
    lists = {name: kind.value_type for name, kind in types.items() if hasattr(kind, "value_field")}
    floats = [name for name, kind in lists.items() if pa.types.is_floating(kind)]
    numeric = floats + [name for name, kind in lists.items() if pa.types.is_integer(kind)]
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
