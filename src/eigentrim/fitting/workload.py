"""Queries, set against the whole collection: their positives, their neighbours, their baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eigentrim.arrays import Floats, Ints, block_rows, finite_lengths, unit
from eigentrim.errors import InputError
from eigentrim.evaluation import metrics
from eigentrim.evaluation.duplicates import first_copies, merged, unrepeated_rows
from eigentrim.evaluation.exact import TopK, named
from eigentrim.evaluation.self_matches import HEAD, SPARE, perfect, self_matches
from eigentrim.evaluation.significance import FEWEST_QUERIES, Interval
from eigentrim.evaluation.soundness import sound
from eigentrim.evaluation.stand_ins import enough, stand_ins
from eigentrim.fitting.sample import Sample, pool_rows
from eigentrim.ids import PointId, key_of
from eigentrim.labels import LabeledQueries
from eigentrim.progress import Progress
from eigentrim.spectral.rrc import HARD_DEPTH
from eigentrim.stores.protocols.sources import scan_all

MOST_LABELLED = 20_000
MOST_UNLABELLED = 5000
_STAND_INS = 1500
_NEAR = 50
_USUAL_FLATTERY, _MOST_FLATTERY = 0.4, 1.0
"""Where documents agree by a, real queries get less, by about this times a (1 − a)."""


class Matched(NamedTuple):
    """Queries, and the document that each finds first at full size; both are (n, d)."""

    queries: Floats
    documents: Floats


@dataclass(frozen=True)
class Workload:
    """`documents` is the whole collection if that fits in memory. Otherwise it is a sample, with
    every positive and each query's nearest few added: enough to compare methods, but optimistic."""

    sample: Sample
    names: list[str]
    queries: Floats
    labelled: bool
    grades: list[dict[str, float]]
    own: list[set[str]]
    """Each query's self-matches."""
    ranked: Ints
    """Each query's ranking at full size over the whole collection, as places in `ranked_ids`.
    Self-matches, and the end of a short ranking, are −1."""
    ranked_ids: list[PointId]
    documents: Floats
    ids: list[PointId]
    stand_ins: bool = False
    """The queries are documents, which agree with their neighbours more than real ones do."""

    @cached_property
    def originals(self) -> list[list[PointId]]:
        return named(self.ranked[:, : _NEAR + SPARE], self.ranked_ids)

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {key_of(point_id): row for row, point_id in enumerate(self.ids)}

    @cached_property
    def positives(self) -> sparse.csr_array:
        """(queries, documents) grades."""
        cells = [
            (grade, query, self.row_of[key])
            for query, grades in enumerate(self.grades)
            for key, grade in grades.items()
            if key in self.row_of
        ]
        grades, queries, rows = zip(*cells, strict=True)
        return sparse.csr_array((grades, (queries, rows)), (len(self.queries), len(self.ids)))

    @cached_property
    def neighbours(self) -> Ints:
        """(queries, 50) rows of each query's nearest documents, repeated if there are fewer."""
        rows = (
            [self.row_of[key] for key in map(key_of, top[:_NEAR]) if key in self.row_of]
            for top in self.originals
        )
        return np.array([np.resize(found or [0], _NEAR) for found in rows])

    def matched(self, chosen: Ints) -> Matched:
        return Matched(self.queries[chosen], self.documents[self.neighbours[chosen, 0]])

    @cached_property
    def baseline(self) -> Floats:
        return self.score(self.originals, np.arange(len(self.queries)))

    def score(self, rankings: Sequence[Sequence[PointId]], chosen: Ints) -> Floats:
        """nDCG@10 of each chosen query; without labels, its neighbour agreement."""
        if not self.labelled:
            return self.agreement(rankings, chosen)
        keys = [
            [key for key in map(key_of, ranking[:HEAD]) if key not in self.own[q]]
            for q, ranking in zip(chosen, rankings, strict=True)
        ]
        return metrics.ndcg(keys, [self.grades[q] for q in chosen])

    def agreement(self, rankings: Sequence[Sequence[PointId]], chosen: Ints) -> Floats:
        ours, theirs = (
            [
                merged(map(key_of, ranking[:HEAD]), self.own[q], self._copies)
                for q, ranking in zip(chosen, run, strict=True)
            ]
            for run in (rankings, [self.originals[q] for q in chosen])
        )
        return metrics.agreement(ours, theirs)

    def assured(self, scores: Floats, chosen: Ints) -> float:
        """The share of the baseline that fresh, real queries should keep at the least."""
        return self._for_real(Interval.of_ratio(scores, self.baseline[chosen]), _USUAL_FLATTERY).low

    def estimate(self, scores: Floats, chosen: Ints) -> tuple[Interval, Interval]:
        """The score, and the share of the baseline that it is, with ranges for real queries."""
        score, kept = Interval.of_mean(scores), Interval.of_ratio(scores, self.baseline[chosen])
        return self._for_real(score, _MOST_FLATTERY), self._for_real(kept, _MOST_FLATTERY)

    def _for_real(self, found: Interval, flattery: float) -> Interval:
        drop = self.stand_ins * flattery * found.value * (1 - found.value)
        return found.model_copy(update={"low": max(0, found.low - drop)})

    @cached_property
    def _copies(self) -> dict[str, str]:
        return first_copies(self.blocks(False))

    def blocks(self, whole: bool) -> Iterator[tuple[list[PointId], Floats]]:
        """The documents in memory or, if `whole`, the entire collection."""
        if whole and not self.sample.complete:
            return _scanned(self.sample)
        return _in_blocks(self.ids, self.documents)

    def fetch(self, ids: Sequence[PointId]) -> Iterator[tuple[list[PointId], Floats]]:
        """Any documents of the collection, from memory where they are there."""
        rows = [self.row_of.get(key_of(point_id), -1) for point_id in ids]
        held, step = [row for row in rows if row >= 0], block_rows(self.documents.shape[1])
        for at in range(0, len(held), step):
            yield (
                [self.ids[row] for row in held[at : at + step]],
                self.documents[held[at : at + step]],
            )
        yield from _fetch(self.sample, [i for i, row in zip(ids, rows, strict=True) if row < 0])


def gather(sample: Sample, given: LabeledQueries | None, progress: Progress) -> Workload:
    """Documents stand in for queries if there are none, or too few unlabelled ones."""
    workload = _gathered(sample, given, progress) if given else None
    if workload and (workload.labelled or len(workload.queries) >= FEWEST_QUERIES):
        return workload
    workload = None
    for asked in stand_ins(sample.documents, _STAND_INS):
        workload = _gathered(sample, asked, progress) or workload
        if workload and enough(len(workload.queries), asked):
            break
    if not workload:
        raise InputError("the vectors are all the same (rank 0), so there is nothing to fit")
    return replace(workload, stand_ins=True)


def match_unjudged(sample: Sample, given: LabeledQueries, progress: Progress) -> Matched | None:
    """Queries that the labels pass over can teach as much as if there were no labels."""
    rest = given.take([r for r, name in enumerate(given.ids) if key_of(name) not in given.qrels])
    rest.qrels = {}
    workload = _gathered(sample, rest, progress) if len(rest) >= FEWEST_QUERIES else None
    return workload.matched(np.arange(len(workload.queries))) if workload else None


def _gathered(sample: Sample, given: LabeledQueries, progress: Progress) -> Workload | None:
    """Search the whole collection exactly, once, and collect the documents that matter."""
    queries = _usable(given, sample)
    vectors = queries.vectors
    labelled, source = bool(given.qrels), sample.source
    top = TopK(vectors, (HARD_DEPTH if labelled else metrics.DEPTH) + SPARE, source.metric)
    judged, present, done = given.judged_documents(), {}, 0
    blocks = _in_blocks(sample.ids, sample.documents) if sample.complete else _scanned(sample)
    for ids, block in blocks:
        finite_lengths(block, "vector", ids)
        top.add(block, ids)
        present.update({key: i for i in ids if (key := key_of(i)) in judged})
        progress("Searching at full size", done := done + len(ids), source.count)
    given.report_missing_documents(present)

    ranked, scores, found = top.table()
    head = slice(HEAD)
    original = metrics.Run(named(ranked[:, head], found), scores[:, head].tolist())
    queries = sound(queries, original, source.metric, source.count)
    own = self_matches(queries, original.ids, perfect(queries, original.scores, source.metric))
    for places, mine in zip(ranked, own, strict=True):
        if mine:
            places[
                [at for at, place in enumerate(places[head]) if key_of(found[place]) in mine]
            ] = -1
    grades = [queries.qrels.get(key_of(name), {}) for name in queries.ids]
    documents, ids, held = sample.documents, sample.ids, set(present)
    if not sample.complete:
        positives = [present[key] for judged_for in grades for key in judged_for if key in present]
        documents, ids = _pool(sample, positives, named(ranked[:, :_NEAR], found))
        held.intersection_update(map(key_of, ids))  # a live source may have lost some since
    telling = [not held.isdisjoint(g) for g in grades] if labelled else (ranked >= 0).any(axis=1)
    if not (kept := np.flatnonzero(telling).tolist()):
        return None
    unlike = {(ranked[q, : metrics.DEPTH].tobytes(), *grades[q]): q for q in kept}
    if len(unlike) < FEWEST_QUERIES:  # repeated, a few queries would look like firm evidence
        kept = sorted(unlike.values())
    return Workload(
        sample,
        [given.texts.get(queries.ids[q], queries.ids[q]) for q in kept],
        vectors[kept],
        labelled,
        [grades[q] for q in kept],
        [own[q] for q in kept],
        ranked[kept],
        found,
        documents,
        ids,
    )


def _usable(given: LabeledQueries, sample: Sample) -> LabeledQueries:
    """The judged queries if there are labels, in the order of their ids, and not too many."""
    rows = [r for r, name in enumerate(given.ids) if not given.qrels or key_of(name) in given.qrels]
    rows.sort(key=given.ids.__getitem__)
    if not given.qrels:  # repeats of a popular query would look like firm evidence
        rows = [rows[at] for at in unrepeated_rows(given.vectors[rows])]
    most = MOST_LABELLED if given.qrels else MOST_UNLABELLED
    if not sample.complete:
        most = min(most, max(5000, pool_rows(sample.source.dim) // 8))
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:most])
    return given.take([rows[at] for at in chosen], unit(given.vectors) if sample.unit else None)


def _pool(
    sample: Sample, positives: list[PointId], originals: list[list[PointId]]
) -> tuple[Floats, list[PointId]]:
    room = pool_rows(sample.source.dim) - len(sample.ids) - len(positives)
    depth = int(np.clip(room // len(originals), 2, _NEAR))
    wanted = dict.fromkeys([*positives, *(i for top in originals for i in top[:depth])])
    ids, sampled = list(sample.ids), set(sample.ids)
    missing = [point_id for point_id in wanted if point_id not in sampled]
    documents = np.empty((len(ids) + len(missing), sample.source.dim), np.float32)
    documents[: len(ids)] = sample.documents
    for found, vectors in _fetch(sample, missing):
        documents[len(ids) : len(ids) + len(found)] = vectors
        ids += found
    return documents[: len(ids)], ids


def _in_blocks(ids: list[PointId], documents: Floats) -> Iterator[tuple[list[PointId], Floats]]:
    step = block_rows(documents.shape[1])
    return ((ids[at : at + step], documents[at : at + step]) for at in range(0, len(ids), step))


def _scanned(sample: Sample) -> Iterator[tuple[list[PointId], Floats]]:
    return ((batch.ids, batch.vectors) for batch in scan_all(sample.source))


def _fetch(sample: Sample, ids: list[PointId]) -> Iterator[tuple[list[PointId], Floats]]:
    for fetched in sample.source.fetch(ids) if ids else ():
        batch = fetched.with_vectors()
        yield batch.ids, unit(batch.vectors) if sample.source.metric == "cosine" else batch.vectors
