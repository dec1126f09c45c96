"""Files of query texts: JSON, JSON Lines, a table, or one query a line."""

from pathlib import Path
from typing import Any

from eigentrim.errors import InputError
from eigentrim.readers import text as texts
from eigentrim.readers.id_file import QUERY_ID_COLUMNS
from eigentrim.readers.qrels.objects import parse_json

_TEXT = ("text", "querytext", "query", "question")
_COLUMNS = (QUERY_ID_COLUMNS, _TEXT)


def read_query_texts(location: str | Path) -> tuple[list[str] | None, list[str]]:
    """The ids, if the file has them, and the texts."""
    path = texts.existing(location)
    content = texts.read_text(path)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        table = _from_json(parse_json(content, path))
    elif found := texts.find_header(content, path, *_COLUMNS, strict=True):
        table = [(line, _named_cells(found[0], cells)) for line, cells in found[1]]
    elif path.suffix.lower() == ".csv":
        raise InputError(f"{path}: name the columns query_id and text")
    else:
        table = _from_lines(content)
    if all(len(cells) == 1 for _, cells in table):
        return None, [cells[0] for _, cells in table]
    for line, cells in table:
        if len(cells) != 2:
            raise InputError(
                f"{path}, line {line}: expected an id and a text, in quotes if it has a separator"
            )
    ids = texts.clean_ids([cells[0] for _, cells in table], [line for line, _ in table], path)
    return ids, [cells[1] for _, cells in table]


def _named_cells(header: list[str], cells: list[Any]) -> list[str]:
    """The id and the text; nothing if either is missing, or if a text has spilled over."""
    at = [texts.column_of(header, names) for names in _COLUMNS]
    chosen = [cells[i] if i < len(cells) else None for i in at if i is not None]
    usable = at[1] is not None and len(cells) <= len(header) and None not in chosen
    return list(map(str, chosen)) if usable else []


def _from_lines(content: str) -> list[texts.Row]:
    lines = [(n, row.strip()) for n, row in enumerate(content.split("\n"), 1) if row.strip()]
    headed = len(lines) > 1 and lines[0][1].lower() in _TEXT
    return [(line, row.split("\t", 1)) for line, row in lines[headed:]]


def _from_json(value: Any) -> list[texts.Row]:
    """Records, texts, or one object from id to text."""
    if isinstance(value, dict) and texts.column_of(list(value), _TEXT) is None:
        value = [{"id": key, "text": text} for key, text in value.items()]
    table = []
    for number, item in enumerate(value if isinstance(value, list) else [value], 1):
        record = item if isinstance(item, dict) else {"text": item}
        cells = [None if isinstance(cell, dict | list) else cell for cell in record.values()]
        table.append((number, _named_cells(list(record), cells)))
    return table
