"""Splitting queries so that twins stay on one side: a held-out twin would leak its answer."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from eigentrim.arrays import Floats, Ints, unit
from eigentrim.fitting.workload import Workload

FOLDS = 4
_TWIN_COSINE = 0.9
_REPEAT_COSINE = 0.999
"""Without labels there is no answer to leak, so only a repeated query is a twin."""
_TWIN_OVERLAP = 0.5
_BLOCK = 1024


def twin_groups(workload: Workload) -> Ints:
    positives = workload.positives if workload.labelled else None
    return twins_among(workload.queries, positives, workload.sample.unit)


def twins_among(vectors: Floats, positives: sparse.csr_array | None, all_unit: bool) -> Ints:
    """A group number for each query. Twins are near-duplicates, or share most positives."""
    queries = unit(vectors - vectors.mean(axis=0))
    # Once centred, all short vectors point the same way, so their own directions must agree too.
    directions = None if all_unit else unit(vectors)
    relevant = None if positives is None else (positives > 0).astype(np.float32)
    close, links = _REPEAT_COSINE if positives is None else _TWIN_COSINE, []
    for at in range(0, len(queries), _BLOCK):
        twins = queries[at : at + _BLOCK] @ queries.T >= close
        if directions is not None:
            twins &= directions[at : at + _BLOCK] @ directions.T >= close
        if relevant is not None:
            sizes = np.diff(relevant.indptr)
            shared = (relevant[at : at + _BLOCK] @ relevant.T).toarray()
            twins |= shared >= _TWIN_OVERLAP * (sizes[at : at + _BLOCK, None] + sizes - shared)
        links.append(sparse.csr_array(twins))
    return connected_components(sparse.vstack(links).astype(np.float32), directed=False)[1]


def set_aside(groups: Ints, seed: int) -> Ints:
    """A quarter of the queries, in whole groups; none if they are all one group."""
    everyone = np.arange(len(groups))
    hands = deal(groups, everyone, FOLDS, seed + 1)
    return hands[-1] if len(hands) > 1 else everyone[:0]


def deal(groups: Ints, queries: Ints, hands: int, seed: int) -> list[Ints]:
    """Share whole groups of `queries` out into about equal hands. Empty hands are left out."""
    names, sizes = np.unique(groups[queries], return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(names))
    loads, hand_of = np.zeros(hands, int), np.zeros(groups.max() + 1, int)
    for at in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        hand_of[names[at]] = hand = loads.argmin()
        loads[hand] += sizes[at]
    return [queries[hand_of[groups[queries]] == hand] for hand in range(hands) if loads[hand]]
