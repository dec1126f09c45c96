"""Search quality on the real index, beside the source's."""

import numpy as np

from eigentrim.arrays import finite_lengths
from eigentrim.errors import InputError, some
from eigentrim.evaluation.exact import TopK
from eigentrim.evaluation.metrics import DEPTH, RECALL_DEPTH
from eigentrim.evaluation.quality import Evaluation, Run, compare
from eigentrim.evaluation.self_matches import SPARE
from eigentrim.ids import key_of
from eigentrim.labels import LabeledQueries
from eigentrim.progress import Progress
from eigentrim.stores.base import Hit, Index, Searchable, Source, sample_all, scan_all

_STAND_INS = 200
_AT_ONCE = 256


def evaluate(
    index: Index, source: Source | None, queries: LabeledQueries, progress: Progress
) -> Evaluation:
    """The uncompressed ranking is exact, over the whole source."""
    _require_usable(queries, index)
    depth = (RECALL_DEPTH if queries.qrels else DEPTH) + SPARE
    original = None if source is None else _exact(source, queries, depth, progress)
    found: list[list[Hit]] = []
    for at in range(0, len(queries), _AT_ONCE):
        found += index.search(queries.vectors[at : at + _AT_ONCE], depth)
        progress("Searching", len(found), len(queries))
    return compare(queries, _run(found), original, index.transform.metric)


def evaluate_live(
    index: Index, source: Searchable, queries: LabeledQueries, where: object = None
) -> Evaluation:
    """Beside the source's own index, which is what applications get today; top ten only."""
    _require_usable(queries, index)
    depth = DEPTH + SPARE
    compressed = _run(index.search(queries.vectors, depth, where))
    original = _run(source.nearest(queries.vectors, depth, where))
    result = compare(queries, compressed, original, index.transform.metric)
    shallow = {name: value for name, value in result.metrics.items() if name.endswith(f"@{DEPTH}")}
    return result.model_copy(update={"metrics": shallow})


def require_same_ids(index: Index, source: Source) -> None:
    """Under other ids the source would seem to find nothing, and compression would look free."""
    ids = [point_id for batch in sample_all(source, _STAND_INS) for point_id in batch.ids]
    if 2 * len(index.existing(ids)) < len(ids):
        raise InputError(
            f"most of the source's ids, such as {some(ids, 3)}, are not in the target; "
            "give the --ids that it was migrated with"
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
