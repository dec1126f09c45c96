"""Which column plays which role: by the ids that it holds where we know them, else by its name."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any
from uuid import UUID

from eigentrim.errors import InputError, some
from eigentrim.ids import as_id, as_unsigned, key_of
from eigentrim.readers.tables.table import Table, is_blank, plain, words_of

QUERY_ID = ("queryid", "queryids", "qid", "topicid", "questionid", "queryno", "topic")
QUERY_TEXT = ("querytext", "query", "question", "queries", "questions", "searchterm")
OWN_ID = ("id", "ids", "pointid", "uuid")
DOCUMENT_ID = (
    *("corpusid", "docid", "docids", "documentid", "docno", "passageid", "pointid", "pid", "did"),
    *("itemid", "productid", "chunkid", "sku", "asin"),
)
TEXT = ("text", "title", "content", "contents", "pagecontent", "body", "name", "description")
_CONTEXT = (
    *("answer", "answers", "passage", "context", "document", "doc", "chunk", "snippet", "abstract"),
    *("description", "desc", "narrative", "narr", "response", "reference", "source", "truth"),
)
NO_COLUMN = "none"

Find = Callable[[set[str]], Collection[str]]
"""Given keys, tells which of them are ids."""

_PROBES = 200
_FEW = 10
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+(1[1-9]|[2-9]\d)")  # a spreadsheet does so from 12 digits
_FLOAT = re.compile(
    r"\d+[.,]0+|\d\.\d{18}e\+\d\d|\d(\.\d+)?E\+\d\d"
)  # as pandas and numpy save them
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '])\d{3}(\1\d{3})*")
_INDEX = re.compile(r"(column1|unnamed\d*|index|indexlevel\d+)?")


def id_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        cell = int(cell)  # a data frame's integer column turns to floats beside an empty cell
    elif isinstance(cell, Decimal) and cell.is_finite() and cell == int(cell):
        cell = int(cell)  # as warehouses export integers
    elif isinstance(cell, bytes):
        if (text := cell.decode("latin-1")).isascii() and text.isprintable():
            cell = text
        elif len(cell) == 16:
            cell = str(UUID(bytes=cell))
    return str(as_id(cell))


def tidied(key: str) -> str:
    """What an id that matches nothing may have been, before a keyboard or a locale got at it."""
    key = unicodedata.normalize("NFKC", key).strip()
    return key.replace(found[1], "") if (found := _GROUPED.fullmatch(key)) else key


def ids_in(table: Table, name: str) -> list[str]:
    """A column as ids. Undoes what a data frame does to integers, and refuses what Excel does."""
    cells = table.columns[name]
    kinds = set(map(type, cells))
    if kinds == {int}:
        return list(map(str, cells))
    if kinds != {str}:
        given, cells = cells, []
        try:
            for cell in given:
                cells.append("" if is_blank(cell) else id_text(cell))
        except InputError as error:
            raise table.error(len(cells), str(error)[:200]) from None
    if "" in cells:
        raise table.error(cells.index(""), f"an id is empty, in {name!r}")
    if rounded := next((c for c in cells if "E+" in c and _ROUNDED.fullmatch(c)), None):
        raise table.error(
            cells.index(rounded),
            f"a spreadsheet rounded the id {rounded!r}; "
            "format the column as text and enter the ids again",
        )
    if not all(map(_FLOAT.fullmatch, cells)):
        return cells
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    for row, number in enumerate(numbers):
        if number >= 2**53 or not number.is_integer():
            raise table.error(row, f"the id {cells[row]} was rounded to a float")
    return [str(int(number)) for number in numbers]


class Values:
    """What a column's cells say about it."""

    def __init__(self, cells: Sequence[Any]) -> None:
        self.rows = len(cells)
        try:
            distinct = list(dict.fromkeys(cells))
        except TypeError:  # lists and objects are not ids
            distinct = []
        self.distinct = len(distinct)
        self.keys = set(keys_of(distinct[:: len(distinct) // _PROBES + 1]))
        """Of a sample, if they can be ids."""
        self.integers = all(key.isascii() and key.isdigit() and len(key) < 21 for key in self.keys)
        self.prose = 2 * sum(" " in key or len(key) > 200 for key in self.keys) > len(self.keys)
        words = sum(key.replace("-", "").isalpha() for key in self.keys)
        self.worded = self.prose or 2 * words > len(self.keys)
        """It holds language, not codes, dates or paths."""
        self.many = self.distinct > min(_FEW, self.rows / 2)
        self.unique = bool(self.keys) and self.distinct == self.rows
        self.counter = False
        """It numbers the rows, perhaps with gaps where some were dropped."""
        if self.unique and self.integers and self.rows > 1:
            numbers = [int(key) for key in keys_of(distinct[:5000]) if key.isdecimal()]
            steps = [after - before for before, after in pairwise(numbers)]
            self.counter = min(steps, default=0) > 0 and 2 * steps.count(1) > len(steps)

    def share(self, found: Collection[str]) -> float:
        return sum(key in found for key in self.keys) / max(len(self.keys), 1)


def keys_of(cells: Iterable[Any]) -> Iterable[str]:
    for cell in cells:
        try:
            text = "" if is_blank(cell) else id_text(cell)
        except InputError:
            continue
        if text:
            yield re.sub(r"^(\d+)[.,]0+$", r"\1", key_of(text)) if text[-1] == "0" else key_of(text)


def is_index(name: str) -> bool:
    """As a data frame calls the column that numbers its rows."""
    return bool(_INDEX.fullmatch(plain(name)))


def ascends(cells: Sequence[Any]) -> bool:
    """As the index that is left in a data frame when rows are dropped."""
    numbers = [as_unsigned(str(cell)) for cell in cells]
    return all(a is not None and b is not None and a < b for a, b in pairwise(numbers))


def by_evidence(
    columns: Mapping[str, Values], named: Sequence[str], find: Find | None, finest: bool
) -> list[str]:
    """The columns that may hold the ids which `find` knows. One is an answer.

    `named` have a fitting name, the best first. Small integers are ids of something in most
    collections, so without such a name they need more than a match. The `finest` ids are those
    that no other column outnumbers.
    """
    found = find({key for values in columns.values() for key in values.keys}) if find else ()
    shares = {name: share for name, v in columns.items() if (share := v.share(found)) >= 0.5}
    rivals = [v.distinct for v in columns.values() if not v.prose and not v.counter]

    def telling(values: Values) -> bool:
        if not values.integers:
            return True
        alike = (
            columns[n].prose and 0.8 < columns[n].distinct / values.distinct < 1.25 for n in named
        )
        return all(alike) and not (finest and 2 * values.distinct < max(rivals, default=0))

    fitting = [name for name in named if name in shares]
    pool = fitting or [name for name in shares if telling(columns[name])]
    if not pool:  # the caller will find the ids missing, and say so
        unnamed = [name for name, v in columns.items() if not v.prose and v.many]
        return list(named[:1]) or unnamed or list(columns)
    most = max(columns[name].distinct for name in pool)
    fewest = most / 2 if fitting else min(most, _FEW + 1)
    pool = [name for name in pool if columns[name].distinct >= fewest]
    pool = [name for name in pool if shares[name] >= max(map(shares.__getitem__, pool)) - 0.1]
    return pool[:1] if all(columns[n].keys == columns[pool[0]].keys for n in pool) else pool


def only(table: Table, candidates: Sequence[str], role: str, option: str) -> str:
    if len(candidates) == 1:
        return candidates[0]
    cause = f"any of {some(candidates)}" if candidates else f"none of {some(table.columns, 9)}"
    raise InputError(f"{table.origin}: {cause} may hold {role}; choose with {option}")


def id_column(table: Table, asked: str | None, needed: bool = False) -> str | None:
    """The column that names the rows of a table of documents, if there is one."""
    if asked is not None:
        return None if asked == NO_COLUMN else table.column(asked)
    columns = {name: Values(cells) for name, cells in table.columns.items()}
    usual = table.named((*OWN_ID[:2], "docid", "docids", "documentid", "corpusid", *OWN_ID[2:]))
    if usual and (columns[usual[0]].unique or not columns[usual[0]].keys):
        return usual[0]
    unique = [name for name, values in columns.items() if values.unique]
    named = [name for name in unique if is_id_name(name)]
    if not named and not usual:  # a few repeats are a fault in the ids, to be named as one
        nearly = (n for n, v in columns.items() if v.keys and v.distinct > 0.95 * v.rows)
        named = list(filter(is_id_name, nearly))
    if named or usual:
        return only(table, named or usual[:1], "the ids", "--id-column NAME")
    keys = [n for n in unique if not columns[n].prose and plain(n) not in TEXT]
    if indexes := [name for name in keys if is_index(name) and not columns[name].integers]:
        return indexes[0]
    keys = [name for name in keys if not (is_index(name) and ascends(table.columns[name]))]
    if needed:
        return only(table, keys, "the ids", "--id-column NAME")
    rows = list(map(str, range(len(table))))
    keys = [name for name in keys if list(map(str, table.columns[name])) != rows]
    if keys and len(table) > _FEW:
        raise InputError(
            f"{table.origin}: no column is called id, but {some(keys)} could be one; choose with "
            f"--id-column NAME, or number the rows with --id-column {NO_COLUMN}"
        )
    return None


def query_id_column(table: Table, asked: str | None, judged: Collection[str]) -> str | None:
    """The column that names queries, if there is one. `judged` are those that the labels name."""
    if asked is not None:
        return None if asked == NO_COLUMN else table.column(asked)
    usual = table.named((*QUERY_ID, *OWN_ID))
    if table.named(["text"]):  # then "query" may be the id
        coded = [name for name in table.named(QUERY_TEXT) if not Values(table.columns[name]).worded]
        usual += [name for name in coded if re.search(r"\d", str(table.columns[name][:1]))]
    # The id of a query's answer is not its own.
    others = [n for n in table.columns if plain(n) not in (*DOCUMENT_ID, *QUERY_TEXT, *TEXT)]
    others = [n for n in others if not (is_index(n) or n in usual or is_context(n))]
    unique = [name for name in others if Values(table.columns[name]).unique]
    if judged and len(usual) + 2 * len(unique) > 1:
        held = {n: len(set(keys_of(table.columns[n])) & set(judged)) for n in (*usual, *unique)}
        by_row = 0 if usual else len(set(map(str, range(len(table)))) & set(judged))
        best = max(held, key=held.__getitem__)
        if 2 * held[best] > len(judged) and held[best] >= by_row:
            return best
    if usual:
        return next((name for name in usual if plain(name) != "topic" or name == usual[-1]), None)
    named = list(filter(is_id_name, unique))
    return only(table, named, "the queries' ids", "--columns id=NAME") if named else None


def is_id_name(name: str) -> bool:
    last = (words_of(name) or [""])[-1]
    return last in ("id", "uuid", "guid", "uid", "key", "pk", "number", "no", "nr", "num") or (
        plain(name) in (*DOCUMENT_ID, *QUERY_ID[:-1])
    )


def is_context(name: str) -> bool:
    """Whether the name says that this is about a query's answer, or says more of the query."""
    return not set(_CONTEXT).isdisjoint(words_of(name))
