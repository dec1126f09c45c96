"""Queries, with or without relevance judgments."""

from collections.abc import Collection, Iterable
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np

from eigentrim.arrays import Floats, as_floats, finite_lengths
from eigentrim.errors import InputError, some, warn
from eigentrim.ids import as_ids, key_of, require_distinct
from eigentrim.readers.embedding import Embed, load_encoder
from eigentrim.readers.id_file import QUERY_ID_COLUMNS, read_ids
from eigentrim.readers.qrels import Qrels, read_qrels
from eigentrim.readers.query_texts import read_query_texts
from eigentrim.readers.vectors import open_vectors

MAX_QUERY_VALUES = 1 << 30


class LabeledQueries:
    """Query vectors, their ids, and the documents that are relevant to them.

    `qrels` is a path, a dict (`{query: {document: grade}}` or `{query: [documents]}`), a data
    frame or a list of records. Without it the queries are unlabelled. Ids default to row numbers.
    """

    def __init__(self, vectors: Any, qrels: Any = None, ids: Iterable[Any] | None = None) -> None:
        self.vectors: Floats = np.atleast_2d(as_floats(vectors, "query vectors"))
        if not self.vectors.size:
            raise InputError("there are no queries")
        self.texts: dict[str, str] = {}
        """By id, if the queries were given as text."""
        self.has_ids = ids is not None
        self.ids = [str(i) for i in as_ids(range(len(self.vectors)) if ids is None else ids)]
        if len(self.ids) != len(self.vectors):
            raise InputError(f"{len(self.ids):,} query ids for {len(self.vectors):,} query vectors")
        require_distinct(self.ids, "the queries")
        finite_lengths(self.vectors, "query", self.ids)
        self.qrels: Qrels = {} if qrels is None else self._positives(read_qrels(qrels))
        """The positive grades only, sorted, so that the labels' form and order never matter."""

    @classmethod
    def from_files(
        cls,
        queries: str | Path,
        qrels: Any = None,
        ids: str | Path | None = None,
        *,
        embed: Embed | str | None = None,
    ) -> Self:
        """Read query vectors or, with `embed` (a function or a model's name), query texts."""
        own: Iterable[Any] | None
        if embed is None:
            file = open_vectors(queries, None, QUERY_ID_COLUMNS)
            if not 0 < file.count * file.dim <= MAX_QUERY_VALUES:
                raise InputError(f"{queries}: expected some queries, at most 4 GiB as float32")
            vectors = np.concatenate([block.vectors for block in file.blocks(range(file.count))])
            own = file.own_ids()
            return cls(
                vectors, qrels, own if ids is None else read_ids(ids, file.count, QUERY_ID_COLUMNS)
            )
        own, texts = read_query_texts(queries)
        named = own if ids is None else read_ids(ids, len(texts), QUERY_ID_COLUMNS)
        return cls.from_texts(texts, embed, qrels, named)

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str] | dict[Any, str],
        embed: Embed | str,
        qrels: Any = None,
        ids: Iterable[Any] | None = None,
    ) -> Self:
        """Embed query texts, given as a list or as a dict from id to text."""
        if isinstance(texts, dict):
            ids, texts = list(texts), texts.values()
        encode = load_encoder(embed) if isinstance(embed, str) else embed
        texts = list(texts)
        queries = cls(list(encode(texts)), qrels, ids)
        if len(queries) != len(texts):
            raise InputError(f"the encoder gave {len(queries)} vectors for {len(texts)} texts")
        queries.texts = dict(zip(queries.ids, texts, strict=True))
        return queries

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: list[int], vectors: Floats | None = None) -> Self:
        """Some of the queries, perhaps with other `vectors` (one for each of all the queries)."""
        taken = copy(self)
        taken.vectors = (self.vectors if vectors is None else vectors)[rows]
        taken.ids = [self.ids[row] for row in rows]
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
        _report(missing, len(judged), "documents", "the collection", "--ids")

    def _positives(self, qrels: Qrels) -> Qrels:
        known = {key_of(query) for query in self.ids}
        _report(sorted(set(qrels) - known), len(qrels), "queries", "the queries", "--query-ids")
        positives = {
            query: grades
            for query in sorted(known.intersection(qrels))
            if (grades := {d: g for d, g in sorted(qrels[query].items()) if g > 0})
        }
        if not positives:
            raise InputError("the labels have no grade above zero, so nothing is relevant")
        return positives


def _report(missing: list[str], judged: int, kind: str, where: str, option: str) -> None:
    if missing:
        text = f"{len(missing):,} of {judged:,} judged {kind} are not in {where}: {some(missing)}"
        if 2 * len(missing) > judged:
            raise InputError(f"{text}; check that the labels use the same ids (see {option})")
        warn(text)
