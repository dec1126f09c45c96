"""What Haystack's FAISS stores save: one JSON file or, in version 1, an SQLite database."""

import json
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path, PureWindowsPath
from typing import Any

from eigentrim.errors import InputError, warn
from eigentrim.ids import PointId
from eigentrim.readers.saved.documents import Documents
from eigentrim.readers.tables.objects import parse_json
from eigentrim.readers.text import read_text

_NAMESPACE = uuid.UUID("3896d314-1e95-4a3a-b45a-945f9f0b541d")
_FIELDS = ("id", "content", "blob", "score", "sparse_embedding")
_NOT_META = (*_FIELDS, "meta", "embedding", "multivector_embedding", "dataframe")


def qdrant_point(document_id: PointId) -> str:
    """Where Haystack's Qdrant store looks for a document."""
    return str(uuid.uuid5(_NAMESPACE, str(document_id)))


def read_documents(path: Path) -> Documents | None:
    """None if this JSON file is not Haystack's."""
    saved = parse_json(read_text(path), path)
    if not isinstance(saved, dict):
        return None
    if "id_map" in saved and "documents" in saved:
        records = {record["id"]: record for record in saved["documents"]}
        labelled = {int(label): records[name] for label, name in saved["id_map"].items()}
        total = len(records)
    elif "sql_url" in saved or "faiss_index_factory_str" in saved or "embedding_dim" in saved:
        labelled, total = _from_database(path, saved)
    else:
        return None
    if total > len(labelled):
        warn(f"{path}: {total - len(labelled):,} documents have no vector, and are left out")
    documents = {str(label): (record["id"], _payload(record)) for label, record in labelled.items()}
    cosine = saved.get("similarity") == "cosine"
    return Documents("Haystack", path, documents, forgets=bool(documents), cosine=cosine)


def _payload(record: dict[str, Any]) -> dict[str, Any]:
    flattened = {key: value for key, value in record.items() if key not in _NOT_META}
    meta = {**(record.get("meta") or {}), **flattened}
    return {**{name: record.get(name) for name in _FIELDS}, "meta": meta}


def _from_database(path: Path, settings: dict[str, Any]) -> tuple[dict[int, Any], int]:
    url = settings.get("sql_url", "sqlite:///faiss_document_store.db")
    # The URL is relative to wherever Haystack ran, and may hold a password.
    file = path.with_name(PureWindowsPath(url.partition(":///")[2]).name or "documents.db")
    if not url.startswith("sqlite") or not file.is_file():
        raise InputError(f"{path}: Haystack's documents must be beside it, in SQLite: {file.name}")
    records, labelled = dict[str, Any](), dict[int, Any]()
    with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        index = settings.get("index", "document")
        for row in map(dict, database.execute("SELECT * FROM document")):
            if row.get("index", index) == index:
                records[row["id"]] = {
                    "id": row["id"],
                    "content": _value(row["content"]),
                    "meta": {},
                }
                if row["vector_id"] is not None:
                    labelled[int(row["vector_id"])] = records[row["id"]]
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'meta_document'").fetchone():
            for row in map(dict, database.execute("SELECT * FROM meta_document")):
                if row["document_id"] in records and row.get("document_index", index) == index:
                    records[row["document_id"]]["meta"][row["name"]] = _value(row["value"])
    return labelled, len(records)


def _value(cell: Any) -> Any:
    """Later releases keep JSON in these columns, and earlier ones plain text."""
    try:
        return json.loads(cell)
    except ValueError, TypeError:
        return cell
