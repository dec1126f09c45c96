"""Tables in JSON, or in Python objects of the same shapes."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from eigentrim.errors import InputError, some
from eigentrim.readers.tables.table import (
    CHUNK_ROWS,
    Expected,
    Table,
    is_blank,
    names_for,
    of_records,
)

KEY, VALUE = "key", "value"
"""The columns of an object that maps ids to something."""


def parse_json(text: str, origin: object) -> Any:
    """One JSON value, or the list of several that follow each other."""

    def merged(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs) and (clashes := {k for k, v in pairs if found[k] != v}):
            raise InputError(f"{origin}: the keys {some(clashes)} repeat with other values")
        return found

    decoder, values, at = json.JSONDecoder(object_pairs_hook=merged), list[Any](), 0
    while True:
        while at < len(text) and text[at].isspace():
            at += 1
        if at == len(text):
            return values[0] if len(values) == 1 else values
        try:
            value, at = decoder.raw_decode(text, at)
        except InputError:
            raise
        except json.JSONDecodeError as error:
            raise InputError(f"{origin}, line {error.lineno}: not JSON ({error.msg})") from error
        except RecursionError as error:
            raise InputError(f"{origin}: the JSON is nested too deeply") from error
        except ValueError as error:
            raise InputError(f"{origin}: a number has thousands of digits") from error
        values.append(value)


def from_json_text(lines: Iterator[str], origin: str, expected: Expected) -> Iterator[Table]:
    """JSON Lines are streamed. Any other JSON is one value, which is held whole."""
    top = list(islice(lines, 50))
    filled = [line for line in top if line.strip()]
    if len(filled) < 2 or not _is_json(filled[0]):
        yield from_object(parse_json("".join(chain(top, lines)), origin), origin, expected)
        return
    numbered = (pair for pair in enumerate(chain(top, lines), 1) if not pair[1].isspace())
    while chunk := list(islice(numbered, CHUNK_ROWS)):
        values = []
        for number, line in chunk:
            try:
                values.append(from_json(line))
            except ValueError as error:
                cause = str(error).partition(" at line")[0]
                raise InputError(f"{origin}, line {number}: not JSON ({cause})") from error
        yield _from_items(values, [number for number, _ in chunk], origin, "line")


def _is_json(line: str) -> bool:
    try:
        from_json(line)
    except ValueError:
        return False
    return True


def from_object(given: Any, origin: str, expected: Expected) -> Table:
    if hasattr(given, "reset_index") and hasattr(given, "columns"):  # pandas
        indexed = any(name not in (None, *given.columns) for name in given.index.names)
        return from_columns((given.reset_index() if indexed else given).to_dict("list"), origin)
    if hasattr(given, "to_pydict") or hasattr(given, "to_arrow"):  # Arrow, Polars
        arrow = given if hasattr(given, "to_pydict") else given.to_arrow()
        return from_columns(arrow.to_pydict(), origin)
    if isinstance(given, Mapping):
        return _from_mapping(given, origin, expected)
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise InputError(f"{origin}: expected a table, a list or a dict, not {some([given])}")
    items = [item._asdict() if hasattr(item, "_asdict") else item for item in given]
    return _from_items(items, range(1, len(items) + 1), origin, "record")


def _from_items(items: list[Any], places: Any, origin: str, unit: str) -> Table:
    kinds = set(map(type, items))
    if all(issubclass(kind, Mapping) for kind in kinds):
        return of_records(items, places, origin, unit)
    rows = [item if isinstance(item, list | tuple) else [item] for item in items]
    for place, item, row in zip(places, items, rows, strict=True):
        if len(row) != len(rows[0]) or isinstance(item, Mapping):
            raise InputError(f"{origin}, {unit} {place}: this differs in form from the others")
    columns = zip(names_for(None, len(rows[0])), zip(*rows, strict=True), strict=True)
    return Table(origin, {name: list(cells) for name, cells in columns}, places, unit, False)


def _from_mapping(given: Mapping[Any, Any], origin: str, expected: Expected) -> Table:
    for name in expected.members:
        if isinstance(member := given.get(name), Mapping) or _are_records(member):
            return from_object(member, origin, replace(expected, members=()))
    if isinstance(data := given.get("data"), list) and isinstance(given.get("columns"), list):
        names = names_for(given["columns"])  # as pandas splits a frame
        if not all(isinstance(row, list) and len(row) == len(names) for row in data):
            raise InputError(f"{origin}: the rows do not match the columns")
        return from_object([dict(zip(names, row, strict=True)) for row in data], origin, expected)
    few = list(islice(given, 50))
    wrapped = [given[name] for name in few if _are_records(given[name])]
    if len(wrapped) == 1 and _is_row(wrapped[0][0], expected):
        return from_object(wrapped[0], origin, expected)
    if expected.count(few) >= max(expected.fewest, len(few) / 5):
        return from_columns(given, origin)
    keys, values = list(given), list(given.values())
    records = values and all(isinstance(value, Mapping) for value in values)
    if records and _is_row(values[0], expected):
        table = of_records(values, keys, origin, KEY)
        return replace(table, columns={KEY: keys, **table.columns}, records=())
    if len(given) == 1 and isinstance(values[0], list) and expected.fewest == 1:
        return from_object(values[0], origin, expected)
    return Table(origin, {KEY: keys, VALUE: values}, keys, KEY, headed=False)


def _is_row(record: Mapping[Any, Any], expected: Expected) -> bool:
    """Whether its members are columns, not ids: by their names, or as no grade is a list."""
    lists = any(isinstance(value, list) for value in islice(record.values(), 50))
    return lists or expected.count(islice(record, 50)) >= expected.fewest


def _are_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


def from_columns(given: Mapping[Any, Any], origin: str, above: int = 0) -> Table:
    """A single value stands for a whole column of it. Rows that hold nothing are left out."""
    first = next((list(column) for column in given.values() if isinstance(column, Mapping)), [])
    many = {
        name: [column.get(key) for key in first] if isinstance(column, Mapping) else list(column)
        for name, column in given.items()
        if isinstance(column, Collection) and not isinstance(column, str)
    }
    sizes = {len(given[name]) for name in many} or {1}
    if len(sizes) > 1:
        lengths = ", ".join(f"{name!r} has {len(given[name]):,}" for name in islice(many, 9))
        raise InputError(f"{origin}: the columns differ in length: {lengths}")
    size = sizes.pop()
    columns = {str(name): many.get(name) or [value] * size for name, value in given.items()}
    table, blank = Table(origin, columns, range(above + 1, above + size + 1)), list(range(size))
    for cells in columns.values():
        blank = [row for row in blank if is_blank(cells[row])]
    return table.take(sorted(set(range(size)) - set(blank))) if blank else table
