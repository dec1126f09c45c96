"""Search quality on the real index, beside the source's."""

from typing import Any

import numpy as np

from eigentrim.arrays import Mask
from eigentrim.errors import InputError, some, warn
from eigentrim.evaluation import soundness
from eigentrim.evaluation.duplicates import first_copies
from eigentrim.evaluation.metrics import RECALL_DEPTH, Run
from eigentrim.evaluation.quality import Evaluation, Measured, compare
from eigentrim.evaluation.self_matches import HEAD, SPARE, self_matches
from eigentrim.ids import PointId, key_of
from eigentrim.labels import LabeledQueries
from eigentrim.migration import searches
from eigentrim.migration.pair import witnessed
from eigentrim.migration.searches import Asker, asker_of, own_points
from eigentrim.progress import Progress
from eigentrim.stores.protocols.copying import Target
from eigentrim.stores.protocols.searching import Index
from eigentrim.stores.protocols.sources import Searchable, Source, sample_all
from eigentrim.transform import Transform
from eigentrim.transform.marks import among

_PROBES = 200
_TIE = 1e-6
_FEWEST_FOUND = 0.25


def evaluate(
    target: Target, source: Source | None, queries: LabeledQueries, progress: Progress
) -> Evaluation:
    """The uncompressed ranking is exact, over the whole source; for a recording, the source's."""
    if source is None and not queries.qrels:
        raise InputError("give --qrels, or --source to compare with the uncompressed neighbours")
    require_usable(queries, target)
    queries = _without_retuned(target.transform, queries)
    if seen := int(learned(target.transform, queries).sum()):
        warn(
            f"the transform learned from {seen:,} of these {len(queries):,} queries, which flatter "
            "it; evaluate with others, or verify, which leaves those out"
        )
    asker = asker_of(target, progress=progress)
    if source is None:
        first = asker.top(queries)
        own = self_matches(queries, first.ids, _held_as_given(target, queries, first))
        top = asker.topped_up(queries, first, list(map(len, own)))
        return compare(queries, own, top, None, {}, _deep(asker, queries, own)).evaluation
    if queries.requests and isinstance(source, Searchable):
        return measure(target, source, queries, searches.live(source, queries)).evaluation
    queries = searches.plain(queries)
    depth = RECALL_DEPTH + SPARE if queries.qrels else HEAD
    original = searches.exact(source, queries, progress, depth)
    soundness.require_above_chance(queries, original, source.count)
    if soundness.without_own_answers(queries, original, source.metric) is None:
        warn(soundness.OWN_ANSWERS)
    own = own_points(queries, original, source.metric)
    top = asker.top(queries, list(map(len, own)))
    return beside(source, queries, top, original, _deep(asker, queries, own)).evaluation


def measure(
    target: Target, source: Source, queries: LabeledQueries, original: Run, where: Any = None
) -> Measured:
    """The target's top ten, beside the `original` one."""
    spare = list(map(len, own_points(queries, original, source.metric)))
    return beside(source, queries, asker_of(target, where).top(queries, spare), original)


def beside(
    source: Source, queries: LabeledQueries, compressed: Run, original: Run, deep: Run | None = None
) -> Measured:
    """Tied scores may be duplicates, so the vectors behind those rankings are looked at."""
    head, tied = slice(None if queries.requests else HEAD), list[PointId]()
    for ours, theirs, scores in zip(compressed.ids, original.ids, original.scores, strict=True):
        if np.isclose(scores[head][1:], scores[head][:-1], rtol=_TIE, atol=0).any():
            tied += [*ours[head], *theirs[head]]
    batches = source.fetch(list(dict.fromkeys(tied))) if tied else ()
    copies = first_copies((batch.ids, batch.vectors) for batch in batches)
    own = own_points(queries, original, source.metric)
    return compare(queries, own, compressed, original, copies, deep)


def learned(transform: Transform, queries: LabeledQueries) -> Mask:
    """Which of these queries the transform learned from."""
    fit, retuned = transform.fit, _retuned(transform, queries)
    if fit.query_marks is not None:
        return retuned | among(fit.query_marks, queries.vectors)
    # An older transform recorded only their number, short of any whose documents were missing.
    alike = 0 < fit.labelled_queries <= len(queries.qrels) <= 2 * fit.labelled_queries
    return retuned | np.full(len(queries), alike)


def _retuned(transform: Transform, queries: LabeledQueries) -> Mask:
    marks = transform.fit.retuned_marks
    return np.zeros(len(queries), bool) if marks is None else among(marks, queries.vectors)


def _without_retuned(transform: Transform, queries: LabeledQueries) -> LabeledQueries:
    if not (seen := _retuned(transform, queries)).any():
        return queries
    fresh = queries.take(np.flatnonzero(~seen).tolist())
    if not any(not queries.qrels or key_of(name) in queries.qrels for name in fresh.ids):
        raise InputError(
            "retune learned from all of these queries, so they would flatter the collection; "
            "evaluate with others"
        )
    warn(f"{seen.sum():,} of these {len(queries):,} queries are left out: retune learned from them")
    return fresh


def require_usable(queries: LabeledQueries, index: Index) -> None:
    queries.require_dim(index.transform.input_dim)
    present = index.existing(list(queries.judged_documents()))
    queries.report_missing_documents(set(map(key_of, present)))


def _deep(asker: Asker, queries: LabeledQueries, own: list[set[str]]) -> Run | None:
    if not queries.qrels:
        return None
    if asker.most_hits is not None and asker.most_hits < RECALL_DEPTH:
        warn(f"the target gives at most {asker.most_hits} hits, so there is no recall@100")
        return None
    return asker.top(queries, list(map(len, own)), RECALL_DEPTH)


def _held_as_given(index: Index, queries: LabeledQueries, found: Run) -> Mask:
    same = np.zeros((len(queries), SPARE), bool)
    for rank in range(SPARE):
        rows = [row for row, ids in enumerate(found.ids) if rank < len(ids)]
        ids = [found.ids[row][rank] for row in rows]
        same[rows, rank] = index.holds(ids, queries.vectors[rows])
    return same


def require_same_points(index: Target, source: Source) -> None:
    """Beside other ids or vectors, which would find nothing, compression would look free."""
    batches = list(sample_all(source, _PROBES))
    ids = [point_id for batch in batches for point_id in batch.ids]
    if 2 * len(index.existing(ids)) < len(ids):
        raise InputError(
            f"most of the source's ids, such as {some(ids, 3)}, are not in the target; "
            "give the --ids that it was migrated with"
        )
    if not ids or 2 * witnessed(source, index) > len(index.state.origin.witnesses):
        return
    # A rounded or normalised export is not the same to the digit, but still finds its own points.
    found = asker_of(index).top(LabeledQueries(np.concatenate([b.vectors for b in batches])))
    own = (key_of(i) in map(key_of, hits) for i, hits in zip(ids, found.ids, strict=True))
    if sum(own) < _FEWEST_FOUND * len(ids):
        raise InputError(
            "the source's vectors are not those that the target holds under the same ids; "
            "give the source that it was migrated from, in the same order"
        )
