"""A Parquet file, or a folder of shards, with a list column of vectors."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eigentrim.arrays import Ints, as_floats, block_rows, require_dim
from eigentrim.errors import InputError
from eigentrim.readers import vectors
from eigentrim.readers.roles import id_text
from eigentrim.readers.shards import partitions, require_one_order
from eigentrim.readers.tables.arrow import UNNAMED_INDEX, named_ranges, parquet_file, python_values
from eigentrim.readers.tables.table import Table
from eigentrim.readers.vectors import Block, Choose, between


class ParquetFiles:
    """Columns other than the id and the vector are the payload."""

    def __init__(self, root: Path, paths: Sequence[Path], column: str | None) -> None:
        self._root, self._paths = root.absolute(), [path.absolute() for path in paths]
        self._sizes: list[int] = []
        for shard in self._paths:
            with parquet_file(shard) as file:
                column = _vector_column(file.schema_arrow, column, shard)
                self._sizes.append(file.metadata.num_rows)
        self._vector, self._not_payload = column, {column}
        self.count = sum(self._sizes)
        if not self.count:
            raise InputError(f"{root} holds no vectors")
        self._first = self._paths[int(np.flatnonzero(self._sizes)[0])]
        with parquet_file(self._first) as file:
            lists = next(file.iter_batches(256, columns=[column]))[0]
            self.dim = len(lists[0].as_py() or ())
            require_dim(self.dim, f"the first vector of {root}")
            vectors.require_coordinates(self._values(lists, np.arange(256), self._first), root)

    def own_ids(self, choose: Choose) -> NDArray[Any] | None:
        name = choose(self._head())
        self._not_payload = {self._vector, name}
        if name is None:
            require_one_order(self._paths)
            return None
        parts = []
        for shard in self._paths:
            with parquet_file(shard) as file:
                if name in file.schema_arrow.names:
                    batches = file.iter_batches(columns=[name])
                    parts += [_as_ids(batch[0], f"{shard}: {name!r}") for batch in batches]
                elif (ids := named_ranges(file.schema_arrow).get(name)) is not None:
                    parts.append(np.arange(ids.start, ids.stop, ids.step))
                else:
                    raise InputError(f"{shard} lacks the column {name!r} of the other shards")
        return vectors.joined_ids(parts)

    def _head(self) -> Table:
        """The first rows, in the columns that hold single values."""
        columns: dict[str, list[Any]] = {}
        size = 0
        for shard in self._paths[self._paths.index(self._first) :]:
            with parquet_file(shard) as file:
                schema = file.schema_arrow
                names = [f.name for f in schema if f.name != self._vector and not f.type.num_fields]
                batch = next(file.iter_batches(vectors.HEAD_ROWS - size, columns=names), None)
                rows = min(file.metadata.num_rows, vectors.HEAD_ROWS - size)
                found = {name: list(ids[:rows]) for name, ids in named_ranges(schema).items()}
                found |= python_values(batch).to_pydict() if batch else {}
            for name, cells in found.items():
                columns.setdefault(name, [None] * size).extend(cells)
            if (size := size + rows) >= vectors.HEAD_ROWS:
                break
        return Table(str(self._root), columns, range(size), "row")

    def blocks(self, rows: Ints | range, payloads: bool = False) -> Iterator[Block]:
        offset = 0
        for shard, size in zip(self._paths, self._sizes, strict=True):
            with parquet_file(shard) as file:
                blocks = self._blocks_of(file, offset, rows, payloads, shard)
                yield from self._completed(blocks, file, offset, shard) if payloads else blocks
            offset += size

    def _blocks_of(
        self, file: Any, offset: int, rows: Ints | range, payloads: bool, shard: Path
    ) -> Iterator[Block]:
        others = [
            name
            for name in (file.schema_arrow.names if payloads else [])
            if name not in self._not_payload and not name.startswith(UNNAMED_INDEX)
        ]
        size = max(1, block_rows(self.dim) // 4)
        for group in range(file.num_row_groups):
            at, offset = offset, offset + file.metadata.row_group(group).num_rows
            if not len(between(rows, at, offset)):
                continue
            for batch in file.iter_batches(size, [group], [self._vector, *others]):
                if len(chosen := between(rows, at, at + len(batch))):
                    taken = batch if len(chosen) == len(batch) else batch.take(chosen - at)
                    members = python_values(taken.select(others)).to_pylist() if others else None
                    values = self._values(taken[self._vector], chosen, shard)
                    yield Block(chosen, as_floats(values, "vectors"), members)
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

    def _values(self, lists: Any, rows: Ints, shard: Path) -> NDArray[Any]:
        lists = getattr(lists, "storage", lists)  # of a tensor column
        sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
        if (odd := np.flatnonzero(sizes != self.dim)).size:
            raise InputError(
                f"{shard}: the vector in row {rows[odd[0]]} has {sizes[odd[0]]} values, "
                f"where the first has {self.dim}"
            )
        return np.reshape(lists.flatten().to_numpy(zero_copy_only=False), (-1, self.dim))


def _as_ids(ids: Any, what: str) -> NDArray[Any]:
    with suppress(InputError):
        if not ids.null_count and not pa.types.is_floating(ids.type):
            if pa.types.is_integer(ids.type):
                return ids.to_numpy()  # type: ignore[no-any-return]
            spelled = id_text if "binary" in str(ids.type) else str
            return np.array(list(map(spelled, ids.to_pylist())), dtype="T")
    raise InputError(f"{what} must be integers, text or UUIDs, with no gaps")


def _vector_column(schema: Any, wanted: str | None, path: Path) -> str:
    types = {field.name: getattr(field.type, "storage_type", field.type) for field in schema}
    lists = {name: kind.value_type for name, kind in types.items() if hasattr(kind, "value_field")}
    floats = [name for name, kind in lists.items() if pa.types.is_floating(kind)]
    integers = [name for name, kind in lists.items() if pa.types.is_integer(kind)]
    return vectors.vector_column(floats, integers, wanted, path)
