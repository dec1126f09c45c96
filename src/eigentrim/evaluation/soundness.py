"""Labels may pass or choose something only if they can tell a good index from a bad one.

Two kinds cannot: those that the uncompressed search meets no better than chance, which leave
nothing to lose, and those that name the query's own vector, which any index finds.
"""

import math
from copy import copy
from itertools import compress

import numpy as np

from eigentrim.errors import InputError
from eigentrim.evaluation import metrics
from eigentrim.evaluation.metrics import DEPTH, Run
from eigentrim.evaluation.self_matches import HEAD, perfect
from eigentrim.ids import key_of
from eigentrim.labels import LabeledQueries
from eigentrim.scores import Metric

OWN_ANSWERS = (
    "the queries are their own answers: most have the very vector of the document that they are "
    "labelled with, which any index finds, however poor. Label real queries, or leave out "
    "--qrels to measure neighbour agreement"
)
_NEARLY_SAME = 0.01
_MISMATCHED_PAIRS = 4000
_ENOUGH_TO_TEST = 20
_LUCK = 0.01


def sound(queries: LabeledQueries, original: Run, metric: Metric, count: int) -> LabeledQueries:
    """The queries with only those labels that are evidence; an error if they are none.

    `original` is the uncompressed search of all `count` documents.
    """
    if not queries.qrels:
        return queries
    if (rest := without_own_answers(queries, original, metric)) is None:
        raise InputError(OWN_ANSWERS)
    require_above_chance(rest, original, count)
    return rest


def without_own_answers(
    queries: LabeledQueries, original: Run, metric: Metric
) -> LabeledQueries | None:
    """None if that leaves most of the judged queries with no answer."""
    same = perfect(queries, original.scores, metric, _NEARLY_SAME)
    rest, judged = copy(queries), 0
    rest.qrels = {}
    for query, ranking, flags in zip(queries.ids, original.ids, same.tolist(), strict=True):
        if grades := queries.qrels.get(key_of(query)):
            judged += 1
            own = set(map(key_of, compress(ranking, flags)))
            if others := {key: grade for key, grade in grades.items() if key not in own}:
                rest.qrels[key_of(query)] = others
    return rest if 2 * len(rest.qrels) >= judged else None


def require_above_chance(
    queries: LabeledQueries, original: Run, count: int, search: str = "the uncompressed search"
) -> None:
    judged = {row: g for row, q in enumerate(queries.ids) if (g := queries.qrels.get(key_of(q)))}
    if not judged or count <= HEAD:  # where every ranking holds nearly every document
        return
    rankings = [list(map(key_of, original.ids[row][:DEPTH])) for row in judged]
    grades = list(judged.values())
    score, chance = float(metrics.ndcg(rankings, grades).mean()), _chance(rankings, grades, count)
    slight = score < min(2 * chance, chance + (1 - chance) / 4)
    lucky = len(grades) >= _ENOUGH_TO_TEST and _luck(score, chance, len(grades)) > _LUCK
    if slight or lucky:
        raise InputError(
            f"{search} scores at chance on these labels (nDCG@10 {score:.4f} over "
            f"{len(grades):,} queries, where chance is {chance:.4f}), so they cannot tell a good "
            "index from a bad one; check that they use the collection's ids (see --ids) and the "
            "queries' (see --query-ids), and that one model embedded both"
        )


def _chance(rankings: list[list[str]], grades: list[dict[str, float]], count: int) -> float:
    """The nDCG@10 of a random ranking, or of another query's if that is more.

    It is more where the same few documents are both often found and often judged.
    """
    rng = np.random.default_rng(0)
    draws = min(_MISMATCHED_PAIRS, len(grades) ** 2)
    pairs = [
        (rankings[a], grades[b])
        for a, b in rng.integers(len(grades), size=(draws, 2)).tolist()
        if 2 * len(grades[a].keys() & grades[b].keys()) < min(len(grades[a]), len(grades[b]))
    ]
    mismatched = metrics.ndcg(*zip(*pairs, strict=True)).mean() if pairs else 0
    return float(max(metrics.random_ndcg(grades, count).mean(), mismatched))


def _luck(score: float, chance: float, queries: int) -> float:
    """Chernoff's bound on the probability that scores in [0, 1] average this far above chance."""
    sides = ((score, chance), (1 - score, 1 - chance))
    return math.exp(-queries * sum(p * math.log(p / q) for p, q in sides if p > 0 and q > 0))
