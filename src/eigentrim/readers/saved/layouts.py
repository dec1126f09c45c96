"""Finding a FAISS index, and the documents that a framework saved beside it."""

import pickle
import sqlite3
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from eigentrim.errors import InputError, some, warn
from eigentrim.readers.saved import haystack, langchain, llamaindex
from eigentrim.readers.saved.documents import Documents
from eigentrim.readers.text import kind_of, note, read_text

_MALFORMED = (
    *(pickle.UnpicklingError, sqlite3.Error, EOFError, OverflowError, RecursionError),
    *(AttributeError, LookupError, TypeError, ValueError, FileNotFoundError),
)
_MOST_FILES = 64
_SIMPLE_STORES = ("default__vector_store.json", "vector_store.json")


def index_in(path: Path) -> Path | None:
    """The FAISS file that `path` is or holds; or LlamaIndex's own store, which is JSON."""
    if not path.is_dir():
        return path if _is_index(path) else None
    files = sorted(file for file in path.iterdir() if file.is_file())
    if any(file.suffix in (".parquet", ".pq") for file in files) or len(files) > _MOST_FILES:
        return None
    if (path / "manifest.json").exists() and any(path.glob("transform-*.json")):
        raise InputError(f"{path} is already compressed; give the original vectors")
    found = list(filter(_is_index, files))
    if len(found) > 1:
        raise InputError(f"{path} holds the indexes {some([f.name for f in found])}; give one")
    if not found and (path / "docstore.json").exists():
        found = [file for file in files if file.name in _SIMPLE_STORES]
    return found[0] if found else None


def _is_index(path: Path) -> bool:
    if path.suffix.lower() in (".faiss", ".index") and kind_of(path) == "text":
        return True  # so that the damage is named
    return path.suffix != ".fvecs" and kind_of(path) == "faiss"


def documents_of(index: Path, into: str | None, other_ids: bool) -> Documents | None:
    """`into` is the kind of store that they are for. Under `other_ids` the index stands alone."""
    readers: dict[Path, Callable[[Path], Documents | None]] = {
        index.with_suffix(".pkl"): langchain.read_documents,
        index.with_suffix(".json"): haystack.read_documents,
    }
    if index.name.endswith("vector_store.json"):
        readers = {index.with_name("docstore.json"): llamaindex.read_documents}
    elif index.name == "index":
        readers[index.with_name("docid")] = _from_pyserini
    path = next((path for path in readers if path.is_file() and path != index), None)
    if other_ids:
        if path and (path.suffix == ".pkl" or path.name == "docstore.json"):
            warn(f"with --ids, {index} is read without any documents that {path.name} holds")
        return None
    try:
        found = readers[path](path) if path else None
    except InputError:
        raise
    except _MALFORMED as error:
        cause = error if isinstance(error, pickle.UnpicklingError) else repr(error)
        raise InputError(
            f"{path} cannot be read as the documents of {index.name} ({str(cause)[:200]}); "
            "for the vectors alone, give --ids FILE or --id-column none"
        ) from error
    if found is None:
        _warn_of_neighbours(index)
        return None
    note(f"{index}: saved by {found.framework}, with its documents in {found.path.name}")
    if found.framework == "Haystack" and into == "qdrant":
        moved = {at: (haystack.qdrant_point(i), p) for at, (i, p) in found.by_label.items()}
        return replace(found, by_label=dict(moved))
    return found


def _from_pyserini(path: Path) -> Documents:
    ids = read_text(path).splitlines()
    return Documents("Pyserini", path, {str(at): (name, {}) for at, name in enumerate(ids)})


def _warn_of_neighbours(index: Path) -> None:
    files = [file for file in index.parent.iterdir() if file.is_file() and file != index]
    kinds = (".pkl", ".pickle", ".json", ".jsonl", ".db", ".sqlite")
    beside = [
        f.name for f in files if f.suffix in kinds and (f.stem == index.stem or len(files) < 3)
    ]
    if beside:
        warn(
            f"{index} is read without {some(beside)}; if the ids are there, give them with --ids, "
            "and for payloads export a Parquet file"
        )
