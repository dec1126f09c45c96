"""Queries given as text: reading them, and the optional encoders that embed them."""

import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from eigentrim.errors import InputError, require_extra
from eigentrim.readers import text as texts
from eigentrim.readers.id_file import ID_COLUMNS

Embed = Callable[[list[str]], Any]
"""Takes texts, and returns one vector for each."""

_TEXT = ("text", "querytext", "query", "question")
_ID = ("queryid", "qid", *ID_COLUMNS)


def load_encoder(model: str) -> Embed:
    """Load a model by name or from a folder, with FastEmbed or else sentence-transformers."""
    try:
        if find_spec("fastembed"):
            from fastembed import TextEmbedding

            if model in {known["model"] for known in TextEmbedding.list_supported_models()}:
                light = TextEmbedding(model)
                return lambda queries: list(light.query_embed(queries))
        module = require_extra("sentence_transformers", "sentence-transformers")
        encode: Embed = module.SentenceTransformer(model).encode_query
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {model!r}: {error}") from error
    return encode


def read_query_texts(location: str | Path) -> tuple[list[str] | None, list[str]]:
    """Ids (if the file has them) and texts, from JSON Lines, a table, or one query a line."""
    path = texts.existing(location)
    content = texts.read_text(path)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        table = [_json_row(row, line, path) for line, row in _lines(content)]
    elif found := texts.find_header(content, path, _ID, _TEXT):
        at = [texts.column_of(found[0], names) or 0 for names in (_ID, _TEXT)]
        table = [(line, [cells[i] for i in at if i < len(cells)]) for line, cells in found[1]]
    elif path.suffix.lower() == ".csv":
        raise InputError(f"{path}: name the columns query_id and text")
    else:
        table = [(line, row.split("\t", 1)) for line, row in _lines(content)]
        if all(len(cells) == 1 for _, cells in table):
            return None, [cells[0] for _, cells in table]
    for line, cells in table:
        if len(cells) != 2:
            raise InputError(f"{path}, line {line}: expected an id and a text")
    ids = texts.clean_ids([cells[0] for _, cells in table], [line for line, _ in table], path)
    return ids, [cells[1] for _, cells in table]


def _lines(content: str) -> list[tuple[int, str]]:
    return [(n, row.strip()) for n, row in enumerate(content.split("\n"), 1) if row.strip()]


def _json_row(row: str, line: int, path: Path) -> texts.Row:
    try:
        record = dict(json.loads(row))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}, line {line}: not a JSON object") from error
    at = (texts.column_of(list(record), names) for names in (_ID, _TEXT))
    return line, [str(list(record.values())[i]) for i in at if i is not None]
