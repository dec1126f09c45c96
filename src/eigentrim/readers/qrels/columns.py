"""Which column of a table of judgments is which."""

import math
from collections.abc import Sequence
from typing import Any

from eigentrim.errors import InputError, some
from eigentrim.readers.text import column_of, plain_name

Judgment = tuple[str, object, object, object]  # where, query, document, grade
QUERY = ("queryid", "qid", "topicid", "questionid", "queryno", "topic", "query", "question", "q")
DOCUMENT = (
    *("corpusid", "docid", "documentid", "docno", "passageid", "pointid", "pid", "did", "itemid"),
    *("productid", "chunkid", "document", "doc", "passage", "corpus", "d", "id"),
)
GRADE = (
    *("score", "relevance", "rel", "grade", "label", "judgment", "judgement", "rating", "gain"),
    *("relevant", "isrelevant", "relevancescore", "relevancegrade", "relevancelabel"),
)
_UNUSED = ("", "iteration", "iter", "q0", "index", "unnamed0")
_WORDS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_MOST_VERDICTS = 5
ADVICE = "name the columns query_id, doc_id and relevance"


def as_grade(cell: object) -> float | None:
    word = str(cell).strip().lower().replace("−", "-")
    try:
        grade = _WORDS[word] if word in _WORDS else float(word.replace(",", "."))
    except ValueError:
        return None
    return grade if math.isfinite(grade) else None


def names_columns(names: Sequence[object]) -> bool:
    return column_of(names, QUERY) is not None and column_of(names, DOCUMENT) is not None


def find_columns(
    header: Sequence[object], records: Sequence[Sequence[Any]], origin: object
) -> tuple[int, int, int | None]:
    """Where the query, the document and the grade are. With no grades, every pair is relevant."""
    query, document = column_of(header, QUERY), column_of(header, DOCUMENT)
    if query is None or document is None:
        raise InputError(f"{origin}: no query and document columns in {some(header)}; {ADVICE}")
    names = [plain_name(name) for name in header]
    grades = [at for at, name in enumerate(names) if name in GRADE]
    if len(grades) > 1 or names.count(names[query]) + names.count(names[document]) > 2:
        raise InputError(f"{origin}: {some(header, 9)} name one thing twice; keep one column")
    if not grades:
        for at in range(max(map(len, records), default=0)):
            known = at in (query, document) or (at < len(names) and names[at] in _UNUSED)
            if not known and _may_be_grades(
                [r for r in records if at < len(r)], at, query, document
            ):
                raise InputError(f"{origin}: column {at + 1} may hold grades; {ADVICE}")
    return query, document, grades[0] if grades else None


def _may_be_grades(records: Sequence[Sequence[Any]], at: int, *keys: int) -> bool:
    """Numbers, or a few words that are not just each query's or document's own text."""
    if any(as_grade(record[at]) is not None for record in records):
        return True

    def distinct(*columns: int) -> int:
        return len({str([record[c : c + 1] for c in columns]) for record in records})

    words = distinct(at)
    own_text = any(words == distinct(key) == distinct(key, at) for key in keys)
    return 2 <= words <= _MOST_VERDICTS and not own_text
