"""What `retune` learns from and is judged by: queries, what they find, and what they should."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from eigentrim.arrays import Floats, Ints, lengths, unit
from eigentrim.errors import InputError
from eigentrim.evaluation import metrics
from eigentrim.evaluation.soundness import require_above_chance
from eigentrim.fitting.folds import twins_among
from eigentrim.ids import PointId, as_unsigned, key_of
from eigentrim.labels import LabeledQueries
from eigentrim.migration.measuring import require_usable
from eigentrim.progress import Progress
from eigentrim.spectral.query_side import Examples
from eigentrim.stores.protocols.copying import Target
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.protocols.tuning import Ranking
from eigentrim.transform import Transform
from eigentrim.transform.fitness import Fitness
from eigentrim.upkeep.encoders import OF_QUERIES, foreign_share, is_foreign
from eigentrim.upkeep.teacher import taught

FEWEST = 40
MOST = 10_000
_DEPTH = 50
_AT_ONCE = 256


@dataclass(frozen=True)
class Evidence:
    target: Target
    transform: Transform
    """The query side to beat."""
    labelled: bool
    examples: Examples
    grades: list[dict[str, float]]
    groups: Ints
    """Twins share a number."""
    unjudged: set[str] = field(default_factory=set)
    """Points that the source lacks, which count neither for nor against a ranking."""

    def score(self, transform: Transform, rows: Ints) -> Floats:
        """nDCG@10 on the collection's own index, asked as an application asks it."""
        found = self.target.tried(transform, self.examples.queries[rows], metrics.DEPTH)
        keys = [[k for k in map(key_of, hits.ids) if k not in self.unjudged] for hits in found]
        return metrics.ndcg(keys, [self.grades[row] for row in rows])

    def found(self, transform: Transform, queries: Floats) -> list[Ranking]:
        return _found(self.target, transform, queries)


def gather(
    target: Target, given: LabeledQueries, source: Source | None, progress: Progress
) -> Evidence:
    """The target's own stored vectors serve as the documents, so labels need no source."""
    transform, labelled = target.transform, bool(given.qrels)
    require_usable(given, target)
    asked = _usable(given, transform)
    queries, grades = asked.vectors, [asked.qrels.get(key_of(name), {}) for name in asked.ids]
    found: list[Ranking] = []
    for at in range(0, len(queries), _AT_ONCE):
        progress("Searching", at, len(queries))
        found += _found(target, transform, queries[at : at + _AT_ONCE])
    candidates, unjudged = [hits.ids for hits in found], set[str]()
    run = metrics.Run(candidates, [hits.scores for hits in found])
    require_above_chance(asked, run, target.count(), "the collection")
    if not labelled and source is not None:
        grades, unjudged = taught(source, transform, queries, candidates, progress)

    progress("Reading stored vectors", 0, 0)
    wanted: dict[str, PointId] = {
        key: key if (n := as_unsigned(key)) is None else n for judged in grades for key in judged
    }
    wanted |= {key_of(point_id): point_id for point_id in set[PointId]().union(*candidates)}
    stored = target.stored([wanted[key] for key in sorted(wanted.keys() - unjudged)])
    place = {key_of(point_id): row for row, point_id in enumerate(stored.ids)}
    near = [[place[key] for key in map(key_of, ids) if key in place] for ids in candidates]
    kept = [q for q, judged in enumerate(grades) if near[q] and not place.keys().isdisjoint(judged)]
    _require_enough(len(kept))
    cells = [
        (grade, row, place[key])
        for row, query in enumerate(kept)
        for key, grade in grades[query].items()
        if key in place
    ]
    values, rows, columns = zip(*cells, strict=True)
    positives = sparse.csr_array((values, (rows, columns)), (len(kept), len(place)))
    neighbours = np.array([np.resize(near[query], _DEPTH) for query in kept])
    examples = Examples(
        queries[kept], stored.vectors, stored.bias, positives, neighbours, transform.normalise
    )
    groups = twins_among(examples.queries, positives if labelled else None, transform.unit_input)
    _require_enough(int(groups.max()) + 1)
    grades = [grades[query] for query in kept]
    return Evidence(target, transform, labelled, examples, grades, groups, unjudged)


def _found(target: Target, transform: Transform, queries: Floats) -> list[Ranking]:
    """By the compressed vector alone."""
    most = target.server and target.server.most_hits()
    return target.tried(transform, queries, min(_DEPTH, most or _DEPTH), alone=True)


def _usable(given: LabeledQueries, transform: Transform) -> LabeledQueries:
    """Those that a query side has a say in, judged if any are, and not too many."""
    judged = [not given.qrels or key_of(name) in given.qrels for name in given.ids]
    projected = (lengths(given.vectors) > 0) & ~transform.is_restored(given.vectors)
    rows = np.flatnonzero(projected & judged).tolist()
    rows.sort(key=given.ids.__getitem__)
    rows = [rows[at] for at in np.sort(np.random.default_rng(0).permutation(len(rows))[:MOST])]
    _require_enough(len(rows))
    asked = given.take(rows, unit(given.vectors) if transform.unit_input else None)
    if is_foreign(
        foreign_share(transform, Fitness.of(transform, asked.vectors)), len(rows), OF_QUERIES
    ):
        raise InputError(
            "the queries look like another encoder's, and learning from them would spoil searches "
            "with the collection's own; embed them with the model that embedded the documents"
        )
    return asked


def _require_enough(count: int) -> None:
    if count < FEWEST:
        raise InputError(
            f"{count} different queries have something to learn from, and it takes {FEWEST} to "
            "hold some out; a gain usually needs a thousand"
        )
