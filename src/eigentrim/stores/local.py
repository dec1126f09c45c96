"""Opening a source that is a file, a folder, an array or a FAISS index."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from eigentrim.arrays import as_floats, is_unit, lengths
from eigentrim.errors import InputError
from eigentrim.readers import roles
from eigentrim.readers.id_file import read_ids, typed_ids
from eigentrim.readers.saved.documents import SavedStore
from eigentrim.readers.saved.layouts import documents_of, index_in
from eigentrim.readers.shards import require_no_ids, split_pattern
from eigentrim.readers.tables.table import Table, plain
from eigentrim.readers.text import kind_of, note
from eigentrim.readers.vector_files import open_vectors, refuse_option
from eigentrim.readers.vectors import MatrixFile, VectorFile
from eigentrim.scores import Metric
from eigentrim.stores.files import FileSource, ids_from_values


def require_faiss() -> None:
    if find_spec("faiss") is None:
        raise InputError(
            "this needs FAISS, which is not installed; run `pip install faiss-cpu` or, where that "
            "has no wheel (macOS 14 and older), `conda install -c conda-forge faiss-cpu`. "
            "Qdrant needs none: plan with --store qdrant"
        )


def open_local(
    location: Any,
    ids: Any,
    id_column: str | None,
    vector: str | None,
    metric: Metric | None,
    into: str | None,
    fitted: Metric | None,
) -> FileSource:
    file, own_metric = _open(location, vector, id_column == roles.NO_COLUMN, ids is not None, into)
    # Every metric ranks unit vectors alike, and the frameworks' Qdrant stores expect Cosine.
    wanted = fitted or (own_metric if into == "faiss" else "cosine")
    if isinstance(file, SavedStore) and not metric and wanted != own_metric and _all_unit(file):
        own_metric = wanted
    chosen: list[str | None] = []

    def choose(table: Table) -> str | None:
        name = roles.id_column(table, id_column, needed=ids is not None)
        alike = [plain(other) for other in table.columns if roles.is_id_name(other)]
        if not id_column and (name or alike) and (alike not in (["id"], []) or plain(name) != "id"):
            note(f"{table.origin}: ids from {repr(name) if name else 'row numbers'}")
        chosen.append(name)
        return name

    found = file.own_ids(choose if ids is None else lambda _: None)
    if isinstance(ids, str | Path):
        found = typed_ids(read_ids(ids, file.count, choose))
    elif ids is not None:
        found = ids_from_values(ids)
    elif found is None and not id_column and isinstance(location, str | Path):
        require_no_ids(Path(location).expanduser())
    if not chosen and id_column != roles.NO_COLUMN:
        refuse_option("--id-column", id_column, "this source")
    try:
        return FileSource(file, metric or own_metric, found)
    except InputError as error:
        if any(chosen):
            raise InputError(f"{error}. These are {chosen[0]!r}; see --id-column") from None
        raise


def _open(
    location: Any, vector: str | None, bare: bool, other_ids: bool, into: str | None
) -> tuple[VectorFile, Metric]:
    """With `bare`, an index is read without the documents that were saved beside it."""
    if isinstance(location, str | Path):
        place, pattern = split_pattern(location)
        if (path := index_in(place) if pattern is None else None) is None:
            return open_vectors(location, vector), "cosine"
    elif not hasattr(location, "ntotal"):
        refuse_option("--vector", vector, "an array")
        array = isinstance(location, np.ndarray) and location.dtype != object
        return MatrixFile(
            location if array else as_floats(location, "vectors"), "the array"
        ), "cosine"
    else:
        path = None
    refuse_option("--vector", vector, "an index")
    index: VectorFile
    metric: Metric = "cosine"
    if path and path.suffix == ".json" and kind_of(path) == "text":
        index = open_vectors(path)
    else:
        require_faiss()
        from eigentrim.stores.faiss.source import IndexFile

        index = faiss_index = IndexFile(path or location)
        metric = faiss_index.metric
    if bare or path is None or (documents := documents_of(path, into, other_ids)) is None:
        return index, metric
    return SavedStore(index, documents), "cosine" if documents.cosine else metric


def _all_unit(file: VectorFile) -> bool:
    return all(is_unit(lengths(block.vectors)).all() for block in file.blocks(range(file.count)))
