"""Relevance judgments, from any of the forms that people keep them in."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eigentrim.errors import InputError
from eigentrim.ids import as_id, key_of
from eigentrim.readers import text as texts
from eigentrim.readers.qrels.columns import Judgment, as_grade
from eigentrim.readers.qrels.objects import from_object, parse_json
from eigentrim.readers.qrels.tables import from_table

Qrels = dict[str, dict[str, float]]
"""Query key -> document key -> grade."""


def read_qrels(qrels: Any) -> Qrels:
    """Read a path, a dict of dicts (or of lists), a data frame, or a list of records."""
    if isinstance(qrels, str | Path):
        origin, judgments = str(qrels), _from_file(texts.existing(qrels))
    else:
        origin, judgments = "the labels", from_object(qrels, "the labels")
    found: Qrels = {}
    for where, query, document, cell in judgments:
        grade = as_grade(cell)
        if grade is None:
            fault = "is empty" if cell in ("", None) else f"{cell!r} is not a number"
            raise InputError(f"{origin}, {where}: the grade {fault}; fill it in, or drop the row")
        try:
            grades, key = found.setdefault(_key(query), {}), _key(document)
        except InputError as error:
            raise InputError(f"{origin}, {where}: {error}") from None
        if grades.setdefault(key, grade) != grade:
            raise InputError(
                f"{origin}, {where}: query {query!r} and document {document!r} are graded both "
                f"{grades[key]:g} and {grade:g}; keep one"
            )
    if not found:
        raise InputError(f"{origin}: no judgments found")
    return found


def _key(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # a data frame's integer column turns to floats beside an empty cell
    return key_of(as_id(value))


def _from_file(path: Path) -> Iterator[Judgment]:
    if path.suffix.lower() in (".parquet", ".pq"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            return from_object(pq.read_table(path).to_pydict(), path)
        except pa.ArrowException as error:
            raise InputError(f"{path}: not a readable Parquet file ({error})") from error
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path}: a workbook cannot be read; save the sheet as CSV")
    text = texts.read_text(path)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.lstrip()[:1] == "{":
        return from_object(parse_json(text, path), path)
    return from_table(text, path)
