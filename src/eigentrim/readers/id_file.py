"""Files of ids: one a line, or one column of a saved table."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eigentrim.errors import InputError
from eigentrim.readers.text import (
    DELIMITERS,
    Row,
    clean_ids,
    column_of,
    existing,
    find_header,
    read_text,
    rows,
)

_QUERY = ("queryid", "queryids", "qid", "questionid", "topicid")
_OTHER = ("id", "ids", "docid", "docids", "documentid", "corpusid", "pointid", "docno", "uuid")
ID_COLUMNS = (*_OTHER, *_QUERY)
QUERY_ID_COLUMNS = (*_QUERY, *_OTHER)
_PLAIN = re.compile(r"[\w.:/\r\n-]*")


def read_ids(location: str | Path, count: int, names: Sequence[str] = ID_COLUMNS) -> list[str]:
    """The ids of `count` vectors, in order. The count tells a header from an id."""
    path = existing(location)
    text = _saved_array(path) if path.suffix.lower() == ".npy" else read_text(path)
    # Millions of plain ids should not cost a table row each.
    words = text.split() if _PLAIN.fullmatch(text) else []
    if len(words) == count and column_of(words[:1], names) is None:
        return clean_ids(words, range(1, count + 1), path)
    table = _column(text, path, count, names)
    if len(table) != count:
        raise InputError(
            f"{path} has {len(table):,} ids for {count:,} vectors; "
            "give one id a line, or a table with a column called id"
        )
    return clean_ids([cells[0] for _, cells in table], [line for line, _ in table], path)


def _saved_array(path: Path) -> str:
    try:
        return "\n".join(np.load(path, mmap_mode="r").astype(str).ravel().tolist())
    except (ValueError, EOFError, AttributeError) as error:
        raise InputError(f"{path}: expected an array of integers or text, not pickled") from error


def _column(text: str, path: Path, count: int, names: Sequence[str]) -> list[Row]:
    if found := find_header(text, path, names):
        header, body = found
        at = column_of(header, names) or 0
        named = [(line, cells[at : at + 1] or [""]) for line, cells in body]
        # Further down a single column, "id" may be one of the ids.
        if len(named) == count or len(header) > 1 or text.split(None, 1)[0] in header[0]:
            return named
    for delimiter in DELIMITERS[:3]:
        first = next(rows(text, delimiter, path), (0, []))[1]
        if first in (["0"], ["", "0"]):  # pandas names an unnamed column 0
            table = [(line, cells[-1:]) for line, cells in rows(text, delimiter, path)]
            if len(table) == count + 1:
                return table[1:]
        if len(first) == 2 and first[0] == "0":  # or saves no header, but its index all the same
            table = list(rows(text, delimiter, path))
            if [(len(cells), cells[0]) for _, cells in table] == [
                (2, str(n)) for n in range(count)
            ]:
                return [(line, cells[1:]) for line, cells in table]
    ends = {line.rstrip()[-1] for line in text.splitlines() if line.strip()}
    table = list(rows(text, ends.pop() if ends in ({","}, {";"}) else "\t", path))
    for line, cells in table:
        if len(cells) > 1:
            raise InputError(f"{path}, line {line}: more than one column, and none is called id")
    return table
