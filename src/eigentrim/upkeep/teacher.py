"""Labels for queries that have none: the original vectors rerank what the index finds."""

import numpy as np

from eigentrim.arrays import Floats, lengths, unit
from eigentrim.errors import InputError
from eigentrim.ids import PointId, key_of
from eigentrim.progress import Progress
from eigentrim.stores.protocols.sources import Source
from eigentrim.transform import Transform

_GRADES = [1 / rank for rank in range(1, 6)]
_MOST_MISSING = 0.5
_PAIRS_AT_ONCE = 4096


def taught(
    source: Source,
    transform: Transform,
    queries: Floats,
    candidates: list[list[PointId]],
    progress: Progress,
) -> tuple[list[dict[str, float]], set[str]]:
    """Each query's grades, and the keys of the candidates that the source lacks."""
    ids = list({key_of(i): i for found in candidates for i in found}.values())
    keys = list(map(key_of, ids))
    place = {key: row for row, key in enumerate(keys)}
    pairs = np.full((len(queries), max(map(len, candidates))), len(ids))
    for row, found in zip(pairs, candidates, strict=True):
        row[: len(found)] = [place[key_of(i)] for i in found]
    scores, missing = np.full(pairs.shape, -np.inf), set(keys)
    asked = _evened(queries) if transform.normalise else queries
    for fetched in source.fetch(ids):
        batch, row_of = fetched.with_vectors(), np.full(len(ids) + 1, -1)
        row_of[[place[key_of(i)] for i in batch.ids]] = np.arange(len(batch))
        documents, bias = _as_judged(transform, batch.vectors)
        cells = np.argwhere(row_of[pairs] >= 0)
        for at in range(0, len(cells), _PAIRS_AT_ONCE):
            query, rank = cells[at : at + _PAIRS_AT_ONCE].T
            rows = row_of[pairs[query, rank]]
            scores[query, rank] = np.vecdot(asked[query], documents[rows]) + bias[rows]
        missing.difference_update(map(key_of, batch.ids))
        progress("Reading original vectors", len(ids) - len(missing), len(ids))
    if len(missing) > _MOST_MISSING * len(ids):
        raise InputError(
            f"the source lacks {len(missing):,} of the {len(ids):,} points that these queries "
            "find; give one that is up to date, or give --qrels"
        )
    best = np.argsort(-scores, kind="stable")[:, : len(_GRADES)]
    grades = [
        {keys[row[r]]: g for r, g in zip(ranks, _GRADES, strict=False) if np.isfinite(values[r])}
        for row, values, ranks in zip(pairs, scores, best, strict=True)
    ]
    return grades, missing


def _evened(queries: Floats) -> Floats:
    """Centred, and half whitened: what all queries share says little of what any one seeks."""
    centred, (count, dim) = queries - queries.mean(axis=0), queries.shape
    values, directions = np.linalg.eigh(centred.T @ centred)
    shrunken = count * np.maximum(values, 0) + dim * values.mean() + 1e-30
    return (centred @ directions * shrunken**-0.25) @ directions.T  # type: ignore[no-any-return]


def _as_judged(transform: Transform, vectors: Floats) -> tuple[Floats, Floats]:
    """A score is a query's product with the first, plus the second.

    Where the transform centres, so does the teacher: raw cosines would undo what that gains.
    """
    rows = unit(vectors) if transform.unit_input else vectors
    rows = unit(rows - transform.document_centre) if transform.normalise else rows
    return rows, lengths(rows) ** 2 / -2 * (transform.stored_metric == "euclid")
