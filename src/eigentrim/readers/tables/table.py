"""A table, whatever it was saved as."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from eigentrim.errors import InputError, some

CHUNK_ROWS = 256
"""So few that a chunk's rows are gone before the garbage collector looks at them."""


@dataclass(frozen=True)
class Expected:
    """What a reader knows of its tables, which helps to find them in a file."""

    names: Collection[str]
    """Plain names that columns often have. They mark a header, but a table may have others."""
    fewest: int = 1
    """How many of them it takes to tell an object's columns from its keys."""
    members: Sequence[str] = ()
    """Where to look in a JSON object that holds several things."""
    separators: str = "\t;,| "
    """Those that a file without a header may use. A .csv file may use any."""
    prose: bool = False
    """Without a header, quotes are part of the text."""

    def count(self, cells: Iterable[object]) -> int:
        return sum(plain(cell) in self.names for cell in cells)


@dataclass(frozen=True)
class Table:
    origin: str
    columns: dict[str, list[Any]]
    places: Sequence[object]
    """Each row's line, record number or key."""
    unit: str = "record"
    headed: bool = True
    """Otherwise the columns are called "column 1" and so on."""
    textual: bool = False
    """The format has no types, so every cell is text."""
    records: Sequence[Mapping[Any, Any]] = ()
    """The rows as they were given, in which a missing member is not a null."""

    def __len__(self) -> int:
        return len(self.places)

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.origin}, {self.unit} {self.places[row]!r}: {cause}")

    def named(self, names: Sequence[str]) -> list[str]:
        """The columns that have one of these plain names, in the names' order."""
        found = [column for column in self.columns if plain(column) in names]
        return sorted(found, key=lambda column: names.index(plain(column)))

    def column(self, asked: str) -> str:
        """The column that the user means, by its name or its number."""
        names = list(self.columns)
        if asked in names:
            return asked
        if found := self.named([plain(asked)]):
            return found[0]
        if asked in map(str, range(1, len(names) + 1)):
            return names[int(asked) - 1]
        raise InputError(f"{self.origin} has no column {asked!r}; it has {some(names, 12)}")

    def take(self, rows: Sequence[int]) -> Table:
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, places=[self.places[row] for row in rows], records=())


def plain(name: object) -> str:
    """A column name without its case, spaces, punctuation, or a remark in brackets."""
    return re.sub(r"\(.*\)|[\W_]+", "", str(name).lower())


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell
    if isinstance(cell, int | Collection):
        return False
    return cell is None or str(cell) in ("nan", "<NA>")


def names_for(header: Sequence[object] | None, width: int = 0) -> list[str]:
    """A name for every column, each of them different."""
    names: dict[str, None] = {}
    for at, given in enumerate(header or [""] * width, 1):
        name = str(given) or f"column {at}"
        names[f"{name} ({at})" if name in names else name] = None
    return list(names)


def of_records(
    records: Sequence[Mapping[Any, Any]], places: Sequence[object], origin: str, unit: str
) -> Table:
    names = dict.fromkeys(name for record in records for name in record)
    columns = {str(name): [record.get(name) for record in records] for name in names}
    return Table(origin, columns, places, unit, records=records)


def joined(chunks: Iterable[Table], origin: str) -> Table:
    columns: dict[str, list[Any]] = {}
    places: list[object] = []
    chunk = Table(origin, {}, [])
    for chunk in chunks:
        for name in dict.fromkeys([*columns, *chunk.columns]):
            if name not in columns:
                columns[name] = [None] * len(places)
            columns[name] += chunk.columns.get(name) or [None] * len(chunk)
        places += chunk.places
    return replace(chunk, columns=columns, places=places, records=())
