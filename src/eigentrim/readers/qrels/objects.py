"""Judgments in JSON, or in Python objects of the same shapes."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from numbers import Real
from pathlib import Path
from typing import Any

from eigentrim.errors import InputError, some
from eigentrim.readers.qrels.columns import (
    DOCUMENT,
    GRADE,
    QUERY,
    Judgment,
    find_columns,
    names_columns,
)


def parse_json(text: str, path: Path) -> Any:
    """One JSON value, or the list of them in JSON Lines."""

    def merged(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if clashes := {key for key, value in pairs if found[key] is not value != found[key]}:
            raise InputError(f"{path}: the keys {some(clashes)} repeat with other values")
        return found

    decoder, values, at = json.JSONDecoder(object_pairs_hook=merged), [], 0
    while True:
        while at < len(text) and text[at].isspace():
            at += 1
        if at == len(text):
            break
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg})") from error
        except RecursionError as error:
            raise InputError(f"{path}: the JSON is nested too deeply") from error
        values.append(value)
    return values[0] if len(values) == 1 else values


def from_object(qrels: Any, origin: object) -> Iterator[Judgment]:
    if hasattr(qrels, "reset_index") and hasattr(qrels, "columns"):  # pandas
        indexed = any(name not in (None, *qrels.columns) for name in qrels.index.names)
        qrels = (qrels.reset_index() if indexed else qrels).to_dict("list")
    elif hasattr(qrels, "to_pydict") or hasattr(qrels, "to_arrow"):  # Arrow, Polars
        qrels = (qrels if hasattr(qrels, "to_pydict") else qrels.to_arrow()).to_pydict()
    if isinstance(qrels, Mapping):
        return _from_mapping(qrels, origin)
    if not isinstance(qrels, Iterable):
        raise InputError(f"{origin}: expected a path, a dict or a data frame, not {qrels!r}")
    records = [record._asdict() if hasattr(record, "_asdict") else record for record in qrels]
    if records and all(isinstance(record, Mapping) for record in records):
        header = list(dict.fromkeys(name for record in records for name in record))
        return _from_records(header, [[r.get(name) for name in header] for r in records], origin)
    for width in (2, 3):
        if all(isinstance(record, list | tuple) and len(record) == width for record in records):
            return _from_records([QUERY[0], DOCUMENT[0], GRADE[0]][:width], records, origin)
    raise InputError(f"{origin}: expected objects, or (query, document, grade) triples")


def _from_mapping(qrels: Mapping[Any, Any], origin: object) -> Iterator[Judgment]:
    if names_columns(list(qrels)):
        return _from_columns(qrels, origin)
    # pandas writes JSON in three more shapes.
    if isinstance(data := qrels.get("data"), list) and isinstance(qrels.get("columns"), list):
        if not all(isinstance(row, list) and len(row) == len(qrels["columns"]) for row in data):
            raise InputError(f"{origin}: the rows do not match the columns")
        return _from_records(qrels["columns"], data, origin)
    if isinstance(data, list) and "schema" in qrels:
        return from_object(data, origin)
    if qrels and all(isinstance(r, Mapping) and names_columns(list(r)) for r in qrels.values()):
        return from_object(list(qrels.values()), origin)
    return _from_nested(qrels, origin)


def _from_columns(qrels: Mapping[Any, Any], origin: object) -> Iterator[Judgment]:
    """A single value stands for a whole column of it."""
    given = [
        column.values() if isinstance(column, Mapping) else column for column in qrels.values()
    ]
    many = [isinstance(column, Collection) and not isinstance(column, str) for column in given]
    lengths = {len(column) for column in compress(given, many)} or {1}
    if len(lengths) > 1:
        raise InputError(f"{origin}: the columns differ in length")
    columns = [c if listed else [c] * max(lengths) for c, listed in zip(given, many, strict=True)]
    return _from_records(list(qrels), list(zip(*columns, strict=True)), origin)


def _from_nested(qrels: Mapping[Any, Any], origin: object) -> Iterator[Judgment]:
    for query, judged in qrels.items():
        if isinstance(judged, Mapping):
            pairs = list(judged.items())
        elif isinstance(judged, str | Real):
            pairs = [(judged, 1)]
        elif isinstance(judged, Iterable):
            pairs = [(document, 1) for document in judged]
        else:
            raise InputError(f"{origin}: query {query!r} has {judged!r} in place of documents")
        yield from ((f"query {query!r}", query, document, grade) for document, grade in pairs)


def _from_records(
    header: list[Any], records: Sequence[Sequence[Any]], origin: object
) -> Iterator[Judgment]:
    query, document, grade = find_columns(header, records, origin)
    for number, record in enumerate(records, 1):
        if any(str(cell) not in ("None", "nan", "<NA>", "") for cell in record):
            cell = 1 if grade is None else record[grade]
            yield f"record {number}", record[query], record[document], cell
