"""Queries, with or without relevance judgments."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import numpy as np

from eigentrim.arrays import Floats, as_floats, finite_lengths
from eigentrim.errors import InputError, some, warn
from eigentrim.ids import as_ids, key_of, require_distinct
from eigentrim.readers import roles
from eigentrim.readers.embedding import Embed, load_encoder
from eigentrim.readers.id_file import read_ids
from eigentrim.readers.qrels import Judgments, Qrels
from eigentrim.readers.query_texts import read_query_texts
from eigentrim.readers.settings import column_roles, grade_words
from eigentrim.readers.tables.table import Table
from eigentrim.readers.text import existing
from eigentrim.readers.vector_files import open_vectors
from eigentrim.recording import Asked, is_recording, read_recording, recorded_names

MAX_QUERY_VALUES = 1 << 30

Locate = Callable[[set[str]], Mapping[str, Collection[str]]]
"""Given documents as the labels name them, gives the keys of the points of those that exist."""


class Labelling(TypedDict, total=False):
    doc_field: str | None
    """The payload field by which the labels name documents, if not by id."""
    columns: Mapping[str, str] | str | None
    """The column of a role: query, doc and grade in the labels, or position, clicked and
    impressions in a click log; id and text in the queries."""
    grades: Mapping[str, float] | str | None
    """What each word is worth, where the grades are words."""


class LabeledQueries:
    """Query vectors, their ids, and the documents that are relevant to them.

    `qrels` is a path, a dict (`{query: {document: grade}}` or `{query: [documents]}`), a data
    frame or a list of records. Without it the queries are unlabelled. Ids default to row numbers.
    """

    def __init__(
        self,
        vectors: Any,
        qrels: Any = None,
        ids: Iterable[Any] | None = None,
        **labelling: Unpack[Labelling],
    ) -> None:
        self.vectors: Floats = np.atleast_2d(as_floats(vectors, "query vectors"))
        if not self.vectors.size:
            raise InputError("there are no queries")
        self.texts: dict[str, str] = {}
        """By id, if the queries were given as text."""
        self.recording: Path | None = None
        """The recording that they came from, if any. Unlike a file, it goes on changing."""
        self.recorded_vector: str | None = None
        """The name that it was read for."""
        self.requests: list[Asked] | None = None
        """From a recording: each query's limit, filter and parameters."""
        self.has_ids = ids is not None
        self.ids = [str(i) for i in as_ids(range(len(self.vectors)) if ids is None else ids)]
        if len(self.ids) != len(self.vectors):
            raise InputError(f"{len(self.ids):,} query ids for {len(self.vectors):,} query vectors")
        require_distinct(self.ids, "the queries")
        finite_lengths(self.vectors, "query", self.ids)
        self._label(_judgments(qrels, labelling), labelling)

    def _label(self, judgments: Judgments | None, labelling: Labelling) -> None:
        self._judgments, self.doc_field = judgments, labelling.get("doc_field")
        self._by_column: dict[str, Qrels] = {}
        self._advice = "--ids and --doc-field"
        self.doc_column: str | None = None
        """Once bound: the labels' column of documents, unless the user chose it."""
        if judgments is None:
            return
        # Labels may call a query by its text.
        names = {**{text: i for i, text in self.texts.items()}, **{i: i for i in self.ids}}
        exact = {key_of(name): key_of(i) for name, i in names.items()}
        self._keys = {roles.tidied(name): key for name, key in exact.items()} | exact
        judgments.settle_queries(lambda keys: [k for k in keys if self._key(k) is not None])
        if len(judgments.candidates) < 2:  # no collection could change the reading, so check it now
            self._positives(judgments, judgments.documents(None))

    def _key(self, name: str) -> str | None:
        return self._keys.get(name) or self._keys.get(roles.tidied(name))

    @cached_property
    def qrels(self) -> Qrels:
        """The positive grades only, sorted, so that the labels' form and order never matter."""
        judgments = self._judgments
        return {} if judgments is None else self._positives(judgments, judgments.documents(None))

    @classmethod
    def from_files(
        cls,
        queries: str | Path,
        qrels: Any = None,
        ids: str | Path | None = None,
        *,
        embed: Embed | str | None = None,
        **labelling: Unpack[Labelling],
    ) -> Self:
        """Read query vectors or, with `embed` (a function or a model's name), query texts."""
        if _holds_recordings(folder := existing(queries)):
            if qrels is not None or ids or embed:
                raise InputError(f"{queries} is a recording, which takes no labels, ids or --embed")
            # Which vector's queries are meant is settled when they meet a collection.
            return cls.from_recording(folder, next(iter(recorded_names(folder)), None))
        judgments, asked = _judgments(qrels, labelling), column_roles(labelling.get("columns"))
        judged = judgments.queries() if judgments else set()

        def choose(table: Table) -> str | None:
            own = roles.query_id_column(table, asked.get("id"), judged)
            texts = (
                n for n in table.named(roles.QUERY_TEXT) if judged & set(map(str, table.columns[n]))
            )
            return own or next(texts, None)  # labels may call a query by its text

        own: Iterable[Any] | None
        if embed is None:
            file = open_vectors(queries, queries=True)
            if not 0 < file.count * file.dim <= MAX_QUERY_VALUES:
                raise InputError(f"{queries}: expected some queries, at most 4 GiB as float32")
            vectors = np.concatenate([block.vectors for block in file.blocks(range(file.count))])
            own = file.own_ids(choose if ids is None else lambda _: None)
            named = own if ids is None else read_ids(ids, file.count, choose)
            return cls(vectors, judgments, named, **labelling)
        own, texts = read_query_texts(queries, asked, judged)
        named = own if ids is None else read_ids(ids, len(texts), choose)
        return cls.from_texts(texts, embed, judgments, named, **labelling)

    @classmethod
    def from_recording(cls, path: str | Path, vector: str | None = None) -> Self:
        vectors, requests = read_recording(path, vector)
        queries = cls(vectors)
        queries.recording, queries.requests = Path(path), requests
        queries.recorded_vector = vector
        return queries

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str] | dict[Any, str],
        embed: Embed | str,
        qrels: Any = None,
        ids: Iterable[Any] | None = None,
        **labelling: Unpack[Labelling],
    ) -> Self:
        """Embed query texts, given as a list or as a dict from id to text."""
        if isinstance(texts, dict):
            ids, texts = list(texts), texts.values()
        judgments = _judgments(qrels, labelling)
        encode = load_encoder(embed) if isinstance(embed, str) else embed
        texts = list(texts)
        queries = cls(list(encode(texts)), None, ids)
        if len(queries) != len(texts):
            raise InputError(f"the encoder gave {len(queries)} vectors for {len(texts)} texts")
        queries.texts = dict(zip(queries.ids, texts, strict=True))
        queries._label(judgments, labelling)
        return queries

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: list[int], vectors: Floats | None = None) -> Self:
        """Some of the queries, perhaps with other `vectors` (one for each of all the queries)."""
        taken = copy(self)
        taken.vectors = (self.vectors if vectors is None else vectors)[rows]
        taken.ids = [self.ids[row] for row in rows]
        taken.requests = self.requests and [self.requests[row] for row in rows]
        return taken

    def require_dim(self, dim: int) -> None:
        if self.vectors.shape[1] != dim:
            raise InputError(
                f"the queries have {self.vectors.shape[1]} dimensions but the collection's "
                f"vectors have {dim}; embed them with the same model"
            )

    def judged_documents(self) -> set[str]:
        return {document for grades in self.qrels.values() for document in grades}

    def report_missing_documents(self, present: Collection[str]) -> None:
        judged = self.judged_documents()
        missing = sorted(key for key in judged if key not in present)
        _report(missing, len(judged), "documents", "the collection", self._advice)

    @property
    def is_unbound(self) -> bool:
        """Whether there are labels that have not yet met a collection."""
        return self._judgments is not None

    def bound_to(self, locate: Locate, advice: str) -> Self:
        """With labels that name points by their keys. `advice` is for when most are missing."""
        if (judgments := self._judgments) is None:
            return self
        if self.doc_field:  # each look at a field is a pass over the collection, so take one
            places = locate(judgments.every_document())
            name = judgments.documents(lambda _: places)
        else:
            name = judgments.documents(locate)
        taken, qrels = copy(self), self._positives(judgments, name)
        if not self.doc_field:
            judged = {key for grades in qrels.values() for key in grades}
            places = locate(judgments.candidates[name].keys & judged)
            respelled = any(key not in points for key, points in places.items())
            odd = (
                k for k in judged if not k.isascii() or (not k.isalnum() and roles.tidied(k) != k)
            )
            places = locate(judged if respelled else set(odd))
        if places or self.doc_field:
            # A value that no point has must not pass for an id.
            missing = f"{self.doc_field}=" if self.doc_field else ""
            qrels = {query: _moved(grades, places, missing) for query, grades in qrels.items()}
        taken.qrels, taken._judgments, taken._by_column, taken._advice = qrels, None, {}, advice
        taken.doc_column = None if "doc" in judgments.asked else name
        return taken

    def _positives(self, judgments: Judgments, column: str) -> Qrels:
        if column in self._by_column:
            return self._by_column[column]
        qrels: Qrels = {}
        for query, grades in judgments.graded(column).items():
            key = self._key(query) or query
            qrels[key] = {**qrels[key], **grades} if key in qrels else grades
        known = set(self._keys.values())
        missing = sorted(set(qrels) - known)
        # Of a log's many queries, people embed only some.
        if not (judgments.log and 4 * (len(qrels) - len(missing)) >= len(self.ids)):
            _report(missing, len(qrels), "queries", "the queries", "--query-ids")
        elif missing:
            warn(f"{len(missing):,} of the log's {len(qrels):,} clicked queries were not given")
        positives = {
            query: grades
            for query in sorted(known.intersection(qrels))
            if (grades := {d: g for d, g in sorted(qrels[query].items()) if g > 0})
        }
        if not positives:
            raise InputError("the labels have no grade above zero, so nothing is relevant")
        judgments.say(column)
        return self._by_column.setdefault(column, positives)


def _holds_recordings(path: Path) -> bool:
    inside = path.iterdir() if path.is_dir() and not is_recording(path) else ()
    if found := sorted(folder.name for folder in inside if is_recording(folder)):
        raise InputError(
            f"{path} holds recordings of {some(found)}; give one, as {path / found[0]}"
        )
    return is_recording(path)


def _judgments(qrels: Any, labelling: Labelling) -> Judgments | None:
    if unknown := labelling.keys() - Labelling.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {some(unknown)}")
    asked = column_roles(labelling.get("columns"))
    if qrels is None:
        if labelling.get("doc_field") or labelling.get("grades") or asked.keys() - {"id", "text"}:
            raise InputError("--doc-field, --grades and the labels' --columns go with --qrels")
        return None
    if isinstance(qrels, Judgments):
        return qrels
    return Judgments(qrels, asked, grade_words(labelling.get("grades")))


def _moved(
    grades: dict[str, float], places: Mapping[str, Collection[str]], missing: str
) -> dict[str, float]:
    """A point that several of the documents lead to takes the best of their grades."""
    pairs = ((point, g) for key, g in grades.items() for point in places.get(key, [missing + key]))
    return dict(sorted(pairs))


def _report(missing: list[str], judged: int, kind: str, where: str, option: str) -> None:
    if missing:
        text = f"{len(missing):,} of {judged:,} judged {kind} are not in {where}: {some(missing)}"
        if 2 * len(missing) > judged:
            raise InputError(f"{text}; check that the labels use the same ids (see {option})")
        warn(text)
