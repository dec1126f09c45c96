"""Cells that hold several documents, spread over a row each."""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from eigentrim.readers.roles import DOCUMENT_ID, OWN_ID, is_id_name
from eigentrim.readers.tables.objects import KEY
from eigentrim.readers.tables.table import Table, is_blank, plain

_SEPARATOR = re.compile(r"\s*[,;|]\s*|(?<=\d)\s+(?=\S*\d)")


def lists_in(table: Table, name: str, several: bool) -> list[Any] | None:
    """A column's cells as lists or objects, if it holds such. Where its name says that a cell has
    `several` values, text needs no brackets."""
    cells = table.columns[name]
    if all(issubclass(k, str) or not issubclass(k, Collection) for k in set(map(type, cells))):
        texts = [cell for cell in cells[:200] if isinstance(cell, str) and cell]
        bracketed = texts and all(text[0] + text[-1] in ("[]", "{}") for text in texts)
        if not (bracketed or (several and any(map(_SEPARATOR.search, texts)))):
            return None
    return [
        _parsed(cell) if isinstance(cell, str) and table.unit != KEY else cell for cell in cells
    ]


def spread(table: Table, name: str, lists: Mapping[str, list[Any]], kept: list[str]) -> Table:
    """A document a row, with the `kept` columns and whatever else is said of each document."""
    rows, documents, said = list[int](), list[Any](), dict[str, dict[int, Any]]()
    for row, cell in enumerate(lists[name]):
        found, columns = members(cell)
        if table.unit == KEY and None in found:
            raise table.error(row, "this is nested more deeply than queries and their documents")
        for column, values in columns.items():
            said.setdefault(column, {}).update(enumerate(values, len(rows)))
        rows += [row] * len(found)
        documents += found
    taken = replace(table, columns={column: table.columns[column] for column in kept}).take(rows)
    columns = {column: list(map(values.get, range(len(rows)))) for column, values in said.items()}
    for at, row in enumerate(rows if table.unit == KEY and "score" in columns else ()):
        if not isinstance(lists[name][row], Mapping) and at not in said["score"]:
            columns["score"][at] = 1  # a bare list, among objects that have grades
    for other, cells in lists.items():
        pairs = zip(cells, lists[name], strict=True)
        if other != name and all(_size(ours) == _size(theirs) for ours, theirs in pairs):
            columns[other] = [value for cell in cells for value in members(cell)[0]]
    return replace(taken, columns={**taken.columns, **columns, name: documents})


def _size(cell: Any) -> int:
    return len(cell) if _is_list(cell) else int(not is_blank(cell))


def _is_list(cell: object) -> bool:
    return isinstance(cell, Collection) and not isinstance(cell, str | bytes)


def members(cell: Any) -> tuple[list[Any], dict[str, list[Any]]]:
    if isinstance(cell, Mapping):
        return list(cell), {"score": list(cell.values())}
    items = list(cell) if _is_list(cell) else [] if is_blank(cell) else [cell]
    if not items or not all(isinstance(item, Mapping) for item in items):
        return items, {}
    keys = {plain(key): key for key in items[0]}
    usual = [keys[name] for name in (*DOCUMENT_ID, *OWN_ID, "doc", "document") if name in keys]
    own = next(iter(usual or [key for key in items[0] if is_id_name(str(key))]), None)
    others = [key for key, value in items[0].items() if isinstance(value, Real | str | None)]
    columns = {str(key): [item.get(key) for item in items] for key in others if key != own}
    return [item.get(own) for item in items], columns


def _parsed(text: str) -> Any:
    """A list as Python, JSON, numpy or a person writes one."""
    if text[:1] in ("[", "{") and "{" in text and ":" in text:
        try:
            return ast.literal_eval(text)
        except ValueError, SyntaxError, TypeError, RecursionError:
            return text
    if text[:1] not in ("[", "{"):
        return list(filter(None, _SEPARATOR.split(text)))
    items = re.findall(r"""'([^']*)'|"([^"]*)"|([^\s,'"]+)""", text[1:-1])
    return ["".join(item) for item in items]
