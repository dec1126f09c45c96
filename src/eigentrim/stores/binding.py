"""Where queries, as a user gave them, meet the collection that they are for."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any
from unicodedata import normalize

from eigentrim.errors import InputError, some
from eigentrim.ids import PointId, as_unsigned, key_of
from eigentrim.labels import LabeledQueries
from eigentrim.readers.roles import keys_of, tidied
from eigentrim.readers.saved.haystack import qdrant_point
from eigentrim.readers.tables.table import plain
from eigentrim.recording import recorded_names
from eigentrim.stores.batch import unpacked
from eigentrim.stores.files import FileSource
from eigentrim.stores.protocols.copying import Target
from eigentrim.stores.protocols.sources import Source

_PROBES = 200
_LOOKED_AT = 20_000
_ANY_DOCUMENT = (
    "id",
    "docid",
    "documentid",
    "corpusid",
    "document",
    "doc",
    "value",
    "column2",
    "column3",
)


def bound(queries: Any, collection: Source | Target) -> LabeledQueries | None:
    """Wherever queries are asked for, a bare matrix stands for unlabelled ones."""
    if not isinstance(queries, LabeledQueries):
        return None if queries is None else LabeledQueries(queries)
    if queries.recording:
        # The one vector of a file, or of a collection with no names, may have had any name.
        vector, names = _vector_of(collection), recorded_names(queries.recording)
        if len(names) > 1 or (vector and vector not in names and names != [""]):
            return LabeledQueries.from_recording(queries.recording, vector)
    if not queries.is_unbound:
        return queries
    if queries.doc_field:
        return queries.bound_to(partial(_by_field, collection, queries.doc_field), "--doc-field")
    advice = "--ids and --doc-field" if isinstance(collection, FileSource) else "--doc-field"
    taken = queries.bound_to(partial(_by_id, collection), advice)
    judged = taken.judged_documents()
    probes = set(islice(judged, _PROBES))
    if 4 * len(_by_id(collection, probes)) < len(probes) and (
        field := _field_of(collection, judged)
    ):
        raise InputError(
            f"the judged documents, such as {some(sorted(probes), 3)}, are not ids of the "
            f"collection but values of its payload field {field!r}; give --doc-field {field}"
        )
    if taken.doc_column and all(key.isdecimal() for key in probes):
        _require_no_namesake(collection, taken.doc_column)
    return taken


def _vector_of(collection: Any) -> str:
    return str((collection if hasattr(collection, "scan") else collection.state.origin).vector)


def _require_no_namesake(collection: Source | Target, column: str) -> None:
    """Numbers in a column called sku match ids by chance, where the payload has a field sku."""
    if plain(column) in _ANY_DOCUMENT:
        return
    for point_id, payload in islice(_points(collection), 20):
        for name, value in _fields(payload):
            if plain(name.rpartition(".")[2]) == plain(column) and str(value) != str(point_id):
                raise InputError(
                    f"the labels' column {column!r} may hold ids, or values of the payload field "
                    f"{name!r}; give --doc-field {name} or, for ids, --columns doc={column}"
                )


def _by_id(collection: Any, keys: set[str]) -> dict[str, list[str]]:
    """An id may be spelled another way, and Haystack gives it another in Qdrant."""
    spellings = {
        key: [key, tidied(key), *(normalize(f, key) for f in ("NFC", "NFD")), qdrant_point(key)]
        for key in keys
    }
    asked = {spelling for found in spellings.values() for spelling in found}
    ids: list[PointId] = [key if (n := as_unsigned(key)) is None else n for key in asked]
    if hasattr(collection, "existing"):
        present = set(map(key_of, collection.existing(ids) if ids else ()))
    else:
        present = {key_of(i) for batch in collection.fetch(ids) for i in batch.ids}
    found = {key: [s for s in tried if s in present][:1] for key, tried in spellings.items()}
    return {key: points for key, points in found.items() if points}


def _by_field(collection: Source | Target, field: str, keys: set[str]) -> dict[str, list[str]]:
    """Every point that has a value, as the chunks of one document do."""
    found, fields = defaultdict[str, list[str]](list), dict[str, None]()
    for point_id, payload in _points(collection):
        for name, value in _fields(payload):
            if name == field:
                for key in keys.intersection(keys_of([value])):
                    found[key].append(key_of(point_id))
            if name == field or len(fields) < 100:
                fields[name] = None
    if field not in fields:
        raise InputError(f"no point has the payload field {field!r}; there are: {some(fields, 12)}")
    return dict(found)


def _field_of(collection: Source | Target, judged: set[str]) -> str | None:
    """The payload field that holds the most of these keys, if one holds many."""
    held, points = defaultdict[str, set[str]](set), 0
    for _, payload in islice(_points(collection), _LOOKED_AT):
        points += 1
        for name, value in _fields(payload):
            held[name] |= judged.intersection(keys_of([value]))
    best = max(held, key=lambda name: len(held[name]), default=None)
    needed = len(judged) / 2 if points < _LOOKED_AT else 1
    return best if best and len(held[best]) >= needed else None


def _points(collection: Any) -> Iterator[tuple[PointId, dict[str, Any]]]:
    if hasattr(collection, "scan"):
        batches = (b for part in collection.slices() for b, _ in collection.scan(part, full=True))
    else:
        batches = (collection.retrieve(ids, None, False) for ids in collection.ids())
    for batch in batches:
        yield from ((i, unpacked(batch.payload(row))) for row, i in enumerate(batch.ids))


def _fields(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each single value, by its dotted path, as Qdrant's filters name it."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _fields(member, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for member in value:
            yield from _fields(member, path)
    else:
        yield path, value
