"""Tables in Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from eigentrim.errors import InputError
from eigentrim.readers.tables.objects import from_columns
from eigentrim.readers.tables.table import CHUNK_ROWS, Table
from eigentrim.readers.text import is_gzipped, read_bytes

UNNAMED_INDEX = "__index_level_"
_LONGEST_LIST = 15


@contextmanager
def parquet_file(path: Path) -> Iterator[Any]:
    try:
        source = pa.BufferReader(read_bytes(path)) if is_gzipped(path) else path
        # A buffer size makes Arrow read a column page by page, not a whole row group at once.
        with pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, OverflowError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error})") from error


def from_parquet(path: Path, streamed: bool) -> Iterator[Table]:
    """Every column but lists of floats, which only a source needs."""
    with parquet_file(path) as file:
        first, at = next(file.iter_batches(1), None), 0
        names = [n for n in file.schema_arrow.names if first is None or not _is_vector(first[n])]
        ranges = named_ranges(file.schema_arrow)
        for batch in file.iter_batches(CHUNK_ROWS * (4 if streamed else 256), columns=names):
            own = {name: values[at : at + len(batch)] for name, values in ranges.items()}
            yield from_columns(own | python_values(batch).to_pydict(), str(path), at)
            at += len(batch)


def has_lists(path: Path) -> bool:
    """Whether a column holds lists of numbers."""
    with parquet_file(path) as file:
        kinds = (getattr(field.type, "storage_type", field.type) for field in file.schema_arrow)
        items = [kind.value_type for kind in kinds if hasattr(kind, "value_field")]
    return any(pa.types.is_floating(item) or pa.types.is_integer(item) for item in items)


def _is_vector(column: Any) -> bool:
    item = getattr(column.type, "value_type", pa.null())
    return pa.types.is_floating(item) and len(column[0].as_py() or ()) > _LONGEST_LIST


def named_ranges(schema: Any) -> dict[str, range]:
    """pandas saves an index of evenly spaced integers as metadata alone."""
    try:
        indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    except ValueError as error:
        raise pa.ArrowInvalid("its pandas metadata is not JSON") from error
    return {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and isinstance(index.get("name"), str)
    }


def python_values(data: Any) -> Any:
    """The same table or batch in microseconds: Arrow gives nanoseconds to pandas alone."""
    schema = pa.schema([_in_microseconds(field) for field in data.schema])
    return data if schema.equals(data.schema) else data.cast(schema, safe=False)


def _in_microseconds(field: Any) -> Any:
    kind = field.type
    if getattr(kind, "unit", None) == "ns":
        if pa.types.is_timestamp(kind):
            return field.with_type(pa.timestamp("us", kind.tz))
        return field.with_type(pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us"))
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([_in_microseconds(member) for member in kind]))
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(kind.key_field, _in_microseconds(kind.item_field)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return field.with_type(make(_in_microseconds(kind.value_field)))
    return field
