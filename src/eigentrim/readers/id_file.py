"""Files of ids: one a line, or one column of a table."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eigentrim.errors import InputError
from eigentrim.ids import as_unsigned
from eigentrim.readers import roles
from eigentrim.readers.tables.objects import KEY, VALUE
from eigentrim.readers.tables.opening import read_table
from eigentrim.readers.tables.table import Expected, Table, words_of
from eigentrim.readers.text import existing, kind_of, opened

_NAMES = (*roles.OWN_ID, *roles.DOCUMENT_ID, *roles.QUERY_ID, *roles.QUERY_TEXT, *roles.TEXT)
_IDS = Expected(_NAMES, separators="\t")
_PLACES = {"faiss", "row", "position", "offset", "vector", "vec", "embedding", "emb", "idx"}
_WHOLE_ROW = re.compile(r"(\d+)[,;| ].+|([^\s,;|]+)[,;|].*\s.*|(\{.*:.*\})")


def read_ids(
    location: str | Path, count: int, choose: Callable[[Table], str | None] | None = None
) -> list[str]:
    """The ids of `count` vectors, in order. `choose` picks one of several named columns."""
    path = existing(location)
    table = _from_array(path) if kind_of(path) == "npy" else read_table(path, _IDS)
    names = list(table.columns) or [""]
    if len(names) == 1:
        name, table = names[0], _one_column(table, count)
    elif table.headed:
        name = (choose and choose(table)) or roles.id_column(table, None, needed=True) or ""
        _require_row_order(table, name)
    else:
        name, table = _unnamed(table)
    if len(table) != count:
        raise InputError(
            f"{path} has {len(table):,} ids for {count:,} vectors; "
            "give one id a line, or a table with a column called id"
        )
    return roles.ids_in(table, name) if count else []


def typed_ids(texts: list[str]) -> NDArray[Any]:
    """Integers if every id is written as one; otherwise text, exactly as it stands."""
    if all(as_unsigned(text) is not None for text in texts):
        return np.fromiter(map(int, texts), np.uint64, len(texts))
    return np.array(texts, dtype="T")


def _require_row_order(table: Table, ids: str) -> None:
    """A table that says which vector each row is for may have been sorted since."""
    for name, cells in table.columns.items():
        moved = name != ids and _PLACES.intersection(words_of(name)) and not roles.ascends(cells)
        if moved and set(map(str, cells)) == set(map(str, range(len(table)))):
            raise InputError(
                f"{table.origin}: ids go with vectors by their order, but {name!r} gives "
                "another; sort the table by that column, or drop it"
            )


def _from_array(path: Path) -> Table:
    try:
        with opened(path) as file:
            ids = np.lib.format.read_array(file).astype(str).ravel().tolist()
    except (ValueError, MemoryError) as error:
        raise InputError(f"{path}: expected an array of integers or text, not pickled") from error
    return Table(str(path), {"id": ids}, range(len(ids)), "row")


def _one_column(table: Table, count: int) -> Table:
    """The count tells a header, and any title above it, from an id."""
    if table.headed or not table.textual or not len(table):
        return table
    (cells,) = table.columns.values()
    above = len(cells) - count
    last = cells[above - 1] if 0 < above < 50 else None
    wordy = last is not None and not re.search(r"\d", last) and re.search(r"\d", cells[-1])
    if last is not None and (_IDS.count([last]) or wordy or (above, last) == (1, "0")):
        return table.take(range(above, len(cells)))
    if _IDS.count(cells[:1]):
        return table.take(range(1, len(cells)))
    rows = [_WHOLE_ROW.fullmatch(cell) for cell in cells[:200]]
    if len({row[1] or row[2] or row[3] for row in rows if row}) == len(rows) > 2:
        raise table.error(0, "this looks like a row of a table; add a header with a column id")
    return table


def _unnamed(table: Table) -> tuple[str, Table]:
    """Row numbers beside ids, as pandas saves a series; or an object from one to the other."""
    names = list(table.columns)
    pairs = [names, names[::-1]] if names == [KEY, VALUE] else [names] if len(names) == 2 else []
    for numbers, ids in pairs:
        at = {str(number): row for row, number in enumerate(table.columns[numbers])}
        order = [at.get(str(number), -1) for number in range(len(table))]
        if -1 not in order and not roles.Values(table.columns[ids]).prose:
            return ids, table.take(order)
    raise table.error(0, "more than one column, and no header; call the column of ids id")
