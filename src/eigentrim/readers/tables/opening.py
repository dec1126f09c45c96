"""The one way to open a table: delimited text, JSON, Parquet or a workbook, gzipped or not."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from eigentrim.errors import InputError
from eigentrim.readers.tables.delimited import from_lines
from eigentrim.readers.tables.objects import from_json_text, from_object
from eigentrim.readers.tables.table import Expected, Table, joined
from eigentrim.readers.text import existing, kind_of, lines_of, suffix_of


def read_table(given: Any, expected: Expected, name: str = "the table") -> Table:
    """A whole table, from a path or from a Python object that is then called `name`."""
    if not isinstance(given, str | Path):
        return from_object(given, name, expected)
    path = existing(given)
    return joined(chunks_of(path, expected), str(path))


def chunks_of(path: Path, expected: Expected, streamed: bool = False) -> Iterator[Table]:
    kind, suffix = kind_of(path), suffix_of(path)
    if kind == "parquet" or suffix in (".parquet", ".pq"):
        from eigentrim.readers.tables.arrow import from_parquet

        return from_parquet(path, streamed)
    if kind == "workbook":
        from eigentrim.readers.tables.workbook import from_workbook

        return from_workbook(path, expected)
    kind = "YAML" if suffix in (".yaml", ".yml") else kind
    if kind != "text":
        raise InputError(f"{path} is a {kind} file; save the table as CSV, JSON or Parquet")
    lines = lines_of(path, streamed)
    top = list(islice(lines, 50))
    start = "".join("".join(line[:200] for line in top).split())
    if suffix in (".json", ".jsonl", ".ndjson") or start.startswith(('{"', "[{", '["', "[[")):
        return from_json_text(chain(top, lines), str(path), expected)
    return from_lines(chain(top, lines), str(path), expected, suffix == ".csv")
