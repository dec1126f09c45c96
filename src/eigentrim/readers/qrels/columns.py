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
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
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
            if not known and any(at < len(r) and as_grade(r[at]) is not None for r in records):
                raise InputError(f"{origin}: column {at + 1} may hold grades; {ADVICE}")
    return query, document, grades[0] if grades else None
