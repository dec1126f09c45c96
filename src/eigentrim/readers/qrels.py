"""Relevance judgments, from any of the forms that people keep them in."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

from eigentrim.errors import InputError, some
from eigentrim.ids import as_id, key_of
from eigentrim.readers import text as texts
from eigentrim.readers.text import Row, column_of, plain_name

Qrels = dict[str, dict[str, float]]
"""Query key -> document key -> grade."""

_Judgment = tuple[str, object, object, object]  # where, query, document, grade

_QUERY = ("queryid", "qid", "topicid", "questionid", "queryno", "topic", "query", "question", "q")
_DOCUMENT = (
    *("corpusid", "docid", "documentid", "docno", "passageid", "pointid", "pid", "did", "itemid"),
    *("productid", "chunkid", "document", "doc", "passage", "corpus", "d", "id"),
)
_GRADE = (
    *("score", "relevance", "rel", "grade", "label", "judgment", "judgement", "rating", "gain"),
    *("relevant", "isrelevant", "relevancescore", "relevancegrade", "relevancelabel"),
)
_UNUSED = ("", "iteration", "iter", "q0", "index", "unnamed0")
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_ADVICE = "name the columns query_id, doc_id and relevance"


def read_qrels(qrels: Any) -> Qrels:
    """Read a path, a dict of dicts (or of lists), a data frame, or a list of records."""
    if isinstance(qrels, str | Path):
        origin, judgments = str(qrels), _from_file(texts.existing(qrels))
    else:
        origin, judgments = "the labels", _from_object(qrels, "the labels")
    found: Qrels = {}
    for where, query, document, cell in judgments:
        grade = _grade(cell)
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


def _grade(cell: object) -> float | None:
    word = str(cell).strip().lower().replace("−", "-")
    try:
        grade = _WORDS[word] if word in _WORDS else float(word.replace(",", "."))
    except ValueError:
        return None
    return grade if math.isfinite(grade) else None


def _from_file(path: Path) -> Iterator[_Judgment]:
    if path.suffix.lower() in (".parquet", ".pq"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            return _from_object(pq.read_table(path).to_pydict(), path)
        except pa.ArrowException as error:
            raise InputError(f"{path}: not a readable Parquet file ({error})") from error
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path}: a workbook cannot be read; save the sheet as CSV")
    text = texts.read_text(path)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.lstrip()[:1] == "{":
        return _from_object(_parse_json(text, path), path)
    return _from_table(text, path)


def _parse_json(text: str, path: Path) -> Any:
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


def _from_object(qrels: Any, origin: object) -> Iterator[_Judgment]:
    if hasattr(qrels, "reset_index") and hasattr(qrels, "columns"):  # pandas
        indexed = any(name is not None for name in qrels.index.names)
        qrels = (qrels.reset_index() if indexed else qrels).to_dict("list")
    elif hasattr(qrels, "to_pydict") or hasattr(qrels, "to_arrow"):  # Arrow, Polars
        qrels = (qrels if hasattr(qrels, "to_pydict") else qrels.to_arrow()).to_pydict()
    if isinstance(qrels, Mapping):
        if not _names_columns(list(qrels)):
            return _from_nested(qrels, origin)
        if not any(isinstance(column, Mapping | list | tuple) for column in qrels.values()):
            return _from_object([qrels], origin)
        columns = [list(c.values()) if isinstance(c, Mapping) else c for c in qrels.values()]
        if len({len(column) for column in columns}) > 1:
            raise InputError(f"{origin}: the columns differ in length")
        return _from_records(list(qrels), list(zip(*columns, strict=True)), origin)
    if not isinstance(qrels, Iterable):
        raise InputError(f"{origin}: expected a path, a dict or a data frame, not {qrels!r}")
    records = [record._asdict() if hasattr(record, "_asdict") else record for record in qrels]
    if records and all(isinstance(record, Mapping) for record in records):
        header = list(dict.fromkeys(name for record in records for name in record))
        return _from_records(header, [[r.get(name) for name in header] for r in records], origin)
    if all(isinstance(record, list | tuple) and len(record) == 3 for record in records):
        return _from_records([_QUERY[0], _DOCUMENT[0], _GRADE[0]], records, origin)
    raise InputError(f"{origin}: expected objects, or (query, document, grade) triples")


def _names_columns(names: Sequence[object]) -> bool:
    return column_of(names, _QUERY) is not None and column_of(names, _DOCUMENT) is not None


def _from_nested(qrels: Mapping[Any, Any], origin: object) -> Iterator[_Judgment]:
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
) -> Iterator[_Judgment]:
    query, document, grade = _columns(header, records, origin)
    for number, record in enumerate(records, 1):
        if any(str(cell) not in ("None", "nan", "<NA>", "") for cell in record):
            cell = 1 if grade is None else record[grade]
            yield f"record {number}", record[query], record[document], cell


def _columns(
    header: Sequence[object], records: Sequence[Sequence[Any]], origin: object
) -> tuple[int, int, int | None]:
    """Where the query, the document and the grade are. With no grades, every pair is relevant."""
    query, document = column_of(header, _QUERY), column_of(header, _DOCUMENT)
    if query is None or document is None:
        raise InputError(f"{origin}: no query and document columns in {some(header)}; {_ADVICE}")
    names = [plain_name(name) for name in header]
    grades = [at for at, name in enumerate(names) if name in _GRADE]
    if len(grades) > 1 or names.count(names[query]) + names.count(names[document]) > 2:
        raise InputError(f"{origin}: {some(header, 9)} name one thing twice; keep one column")
    if not grades:
        for at in range(max(map(len, records), default=0)):
            known = at in (query, document) or (at < len(names) and names[at] in _UNUSED)
            if not known and any(at < len(r) and _grade(r[at]) is not None for r in records):
                raise InputError(f"{origin}: column {at + 1} may hold grades; {_ADVICE}")
    return query, document, grades[0] if grades else None


def _from_table(text: str, path: Path) -> Iterator[_Judgment]:
    if found := texts.find_header(text, path, _QUERY, _DOCUMENT):
        header = found[0]
        table = [row for row in found[1] if row[1] != header and not _is_comment(row)]
    else:
        header, table = _headerless(text, path)
    query, document, grade = _columns(header, [cells for _, cells in table], path)
    for line, cells in table:
        cells += [""] * (len(header) - len(cells))
        if len(cells) > len(header):
            raise InputError(
                f"{path}, line {line}: {len(cells)} values where {len(header)} are expected "
                f"({', '.join(header)})"
            )
    lines = [line for line, _ in table]
    return zip(
        (f"line {line}" for line in lines),
        texts.clean_ids([cells[query] for _, cells in table], lines, path),
        texts.clean_ids([cells[document] for _, cells in table], lines, path),
        (1 if grade is None else cells[grade] for _, cells in table),
        strict=True,
    )


def _is_comment(row: Row) -> bool:
    first = row[1][0]
    return first == "#" or first.startswith("# ") or (first[:1] == "#" and len(row[1]) == 1)


def _headerless(text: str, path: Path) -> tuple[list[str], list[Row]]:
    """A table with no header: pairs, triples with a grade, or TREC's four columns."""
    layouts = {
        2: ["query", "document"],
        3: ["query", "document", "grade"],
        4: ["query", "iteration", "document", "grade"],
    }

    def usual_width(delimiter: str) -> int:
        top = islice(texts.rows(text, delimiter, path), 200)
        widths = Counter(len(row[1]) for row in top if not _is_comment(row))
        return max(widths, key=lambda width: (widths[width], width), default=0)

    # Of two readings, such as "a b 0,5" by commas and by spaces, the one with a grade is right.
    widths = {delimiter: usual_width(delimiter) for delimiter in texts.DELIMITERS}
    fitting = [delimiter for delimiter, width in widths.items() if width in layouts]
    if not fitting:
        raise InputError(f"{path}: no table of judgments found; {_ADVICE}")
    delimiter = next((d for d in fitting if widths[d] > 2), fitting[0])
    table = [row for row in texts.rows(text, delimiter, path) if not _is_comment(row)]
    while len(table[0][1]) == 1:  # a title
        table.pop(0)
    line, first = table[0]
    if _names_columns(first):
        raise InputError(f"{path}: there are no judgments below the header")
    named = any(column_of(first, names[:4]) is not None for names in (_QUERY, _DOCUMENT))
    if named or (widths[delimiter] > 2 and _grade(first[-1]) is None):
        raise InputError(f"{path}, line {line}: unknown columns {some(first)}; {_ADVICE}")
    if widths[delimiter] == 4:
        for line, cells in table:
            # A TREC round is a small number; anything else there means another layout.
            round_ = 0 if cells[1:2] in (["Q0"], ["q0"]) else _grade("".join(cells[1:2]))
            if round_ is None or round_ > 10 or (round_ and delimiter not in " \t"):
                raise InputError(f"{path}, line {line}: four columns, but not TREC's; {_ADVICE}")
    return layouts[widths[delimiter]], table
