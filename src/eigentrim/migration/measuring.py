"""Search quality on the real index, beside the source's."""

import numpy as np

from eigentrim.arrays import Mask, finite_lengths
from eigentrim.errors import InputError, some
from eigentrim.evaluation.duplicates import first_copies
from eigentrim.evaluation.exact import TopK
from eigentrim.evaluation.metrics import DEPTH, RECALL_DEPTH
from eigentrim.evaluation.quality import Evaluation, Run, compare
from eigentrim.evaluation.self_matches import SPARE, perfect
from eigentrim.ids import PointId, key_of
from eigentrim.labels import LabeledQueries
from eigentrim.migration.pair import witnessed
from eigentrim.progress import Progress
from eigentrim.stores.protocols.searching import Hit, Index
from eigentrim.stores.protocols.sources import Searchable, Source, sample_all, scan_all

_STAND_INS = 200
_AT_ONCE = 256
_TIE = 1e-6
_FEWEST_FOUND = 0.25


def evaluate(
    index: Index, source: Source | None, queries: LabeledQueries, progress: Progress
) -> Evaluation:
    """The uncompressed ranking is exact, over the whole source."""
    if source is None and not queries.qrels:
        raise InputError("give --qrels, or --source to compare with the uncompressed neighbours")
    _require_usable(queries, index)
    depth = (RECALL_DEPTH if queries.qrels else DEPTH) + SPARE
    original = None if source is None else _exact(source, queries, depth, progress)
    found: list[list[Hit]] = []
    for at in range(0, len(queries), _AT_ONCE):
        found += index.search(queries.vectors[at : at + _AT_ONCE], depth)
        progress("Searching", len(found), len(queries))
    if source is None or original is None:
        return compare(queries, _run(found), None, _held_as_given(index, queries, found), {})
    return _beside(queries, _run(found), original, source)


def evaluate_live(
    index: Index, source: Searchable, queries: LabeledQueries, where: object = None
) -> Evaluation:
    """Beside the source's own index, which is what applications get today; top ten only."""
    _require_usable(queries, index)
    depth = DEPTH + SPARE
    compressed = _run(index.search(queries.vectors, depth, where))
    original = _run(source.nearest(queries.vectors, depth, where))
    result = _beside(queries, compressed, original, source)
    shallow = {name: value for name, value in result.metrics.items() if name.endswith(f"@{DEPTH}")}
    return result.model_copy(update={"metrics": shallow})


def _beside(queries: LabeledQueries, compressed: Run, original: Run, source: Source) -> Evaluation:
    """Tied scores may be duplicates, so the vectors behind those rankings are looked at."""
    head, tied = slice(DEPTH + SPARE), list[PointId]()
    for ours, theirs, scores in zip(compressed.ids, original.ids, original.scores, strict=True):
        if np.isclose(scores[head][1:], scores[head][:-1], rtol=_TIE, atol=0).any():
            tied += [*ours[head], *theirs[head]]
    batches = source.fetch(list(dict.fromkeys(tied))) if tied else ()
    copies = first_copies((batch.ids, batch.vectors) for batch in batches)
    same = perfect(queries, original.scores, source.metric)
    return compare(queries, compressed, original, same, copies)


def _held_as_given(index: Index, queries: LabeledQueries, found: list[list[Hit]]) -> Mask:
    same = np.zeros((len(found), SPARE), bool)
    for rank in range(SPARE):
        rows = [row for row, hits in enumerate(found) if rank < len(hits)]
        ids = [found[row][rank].id for row in rows]
        same[rows, rank] = index.holds(ids, queries.vectors[rows])
    return same


def require_same_points(index: Index, source: Source) -> None:
    """Beside other ids or vectors, which would find nothing, compression would look free."""
    batches = list(sample_all(source, _STAND_INS))
    ids = [point_id for batch in batches for point_id in batch.ids]
    if 2 * len(index.existing(ids)) < len(ids):
        raise InputError(
            f"most of the source's ids, such as {some(ids, 3)}, are not in the target; "
            "give the --ids that it was migrated with"
        )
    if not ids or 2 * witnessed(source, index) > len(index.state.origin.witnesses):
        return
    # A rounded or normalised export is not the same to the digit, but still finds its own points.
    found = index.search(np.concatenate([batch.vectors for batch in batches]), DEPTH)
    own = (
        key_of(i) in (key_of(hit.id) for hit in hits) for i, hits in zip(ids, found, strict=True)
    )
    if sum(own) < _FEWEST_FOUND * len(ids):
        raise InputError(
            "the source's vectors are not those that the target holds under the same ids; "
            "give the source that it was migrated from, in the same order"
        )


def stand_ins(source: Source) -> LabeledQueries | None:
    """Some of the source's own vectors, for when there are no queries."""
    rows = [row for batch in sample_all(source, _STAND_INS) for row in batch.vectors if row.any()]
    return LabeledQueries(np.array(rows[:_STAND_INS])) if rows else None


def _require_usable(queries: LabeledQueries, index: Index) -> None:
    queries.require_dim(index.transform.input_dim)
    present = index.existing(list(queries.judged_documents()))
    queries.report_missing_documents(set(map(key_of, present)))


def _exact(source: Source, queries: LabeledQueries, depth: int, progress: Progress) -> Run:
    top, done = TopK(queries.vectors, depth, source.metric), 0
    for batch in scan_all(source):
        finite_lengths(batch.vectors, "vector", batch.ids)
        top.add(batch.vectors, batch.ids)
        progress("Searching at full size", done := done + len(batch), source.count)
    return Run(top.ids(), top.result()[1].tolist())


def _run(found: list[list[Hit]]) -> Run:
    return Run(
        [[h.id for h in hits] for hits in found], [[h.score for h in hits] for hits in found]
    )
