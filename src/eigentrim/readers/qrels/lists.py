"""Cells that hold several documents, spread over a row each."""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from eigentrim.readers.qrels.grades import NAMES
from eigentrim.readers.roles import DOCUMENT_ID, OWN_ID
from eigentrim.readers.tables.objects import KEY
from eigentrim.readers.tables.table import Table, is_blank, plain, words_of

GRADE = "score"
"""The column for the grades that the cells hold, if they hold any."""


def spread(table: Table, name: str, query: str, grade: str | None) -> Table | None:
    """The query, document and grade columns, a document a row; None if it has that already."""
    cells = table.columns[name]
    if set(map(type, cells)) <= {str, int, float, type(None)}:
        texts = [cell for cell in cells[:200] if isinstance(cell, str) and cell]
        plural = (words_of(name) or [""])[-1].endswith("s") and table.headed
        bracketed = texts and all(text[0] + text[-1] in ("[]", "{}") for text in texts)
        if not (bracketed or (plural and re.search(r"[,;|]", "".join(texts)))):
            return None
        cells = [_parsed(cell) if isinstance(cell, str) else cell for cell in cells]
    rows, documents, grades = list[int](), list[Any](), list[Any]()
    for row, cell in enumerate(cells):
        found, own = _members(cell)
        if table.unit == KEY and None in found:
            raise table.error(row, "this is nested more deeply than queries and their documents")
        given: Any = table.columns[grade][row] if grade else 1
        if not _is_list(given):
            given = [given] * len(found)
        elif len(given) != len(found):
            raise table.error(row, f"{name!r} and {grade!r} differ in length")
        rows += [row] * len(found)
        documents += found
        grades += given if own is None else own
    taken = replace(table, columns={query: table.columns[query]}).take(rows)
    return replace(taken, columns={**taken.columns, name: documents, grade or GRADE: grades})


def _is_list(cell: object) -> bool:
    return isinstance(cell, Collection) and not isinstance(cell, str | bytes)


def _members(cell: Any) -> tuple[list[Any], list[Any] | None]:
    if isinstance(cell, Mapping):
        return list(cell), list(cell.values())
    members = list(cell) if _is_list(cell) else [] if is_blank(cell) else [cell]
    if members and all(isinstance(member, Mapping) for member in members):
        keys = {plain(key): key for key in members[0]}
        own = next((keys[name] for name in (*DOCUMENT_ID, *OWN_ID) if name in keys), None)
        grade = next((keys[name] for name in NAMES if name in keys), None)
        return [m.get(own) for m in members], grade and [m.get(grade) for m in members]
    return members, None


def _parsed(text: str) -> Any:
    """A list as Python, JSON, numpy or a person writes one."""
    if text[:1] == "{" and ":" in text:
        try:
            return ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            return text
    if text[:1] not in ("[", "{"):
        return [part.strip() for part in re.split(r"[,;|]", text) if part.strip()]
    items = re.findall(r"""'([^']*)'|"([^"]*)"|([^\s,'"]+)""", text[1:-1])
    return ["".join(item) for item in items]
