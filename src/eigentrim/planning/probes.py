"""Choosing the probes by what real, held-out queries lose."""

import numpy as np

from eigentrim.arrays import Floats, Ints
from eigentrim.evaluation.metrics import DEPTH
from eigentrim.fitting.codec_training import ENOUGH_REAL_QUERIES
from eigentrim.fitting.cross_validation import Candidate, CrossValidation
from eigentrim.stores.codecs import Local
from eigentrim.stores.probing import best_probes, probe_ladder

_FEWER, _MORE = 8, 4
"""How far from the codec's own guess the probes may go."""
_LEAST_HARM = 0.15
_SPARE_PRICE = 4
"""Quality beyond what was asked to be kept is this many times cheaper."""


def with_best_probes(
    candidate: Candidate, validation: CrossValidation, local: Local, keep: float | None
) -> Candidate:
    codec, workload, held_out = (
        validation.settled(candidate),
        validation.workload,
        validation.held_out,
    )
    if (
        not (codec.nlist and codec.nprobe)
        or workload.stand_ins
        or len(held_out) < ENOUGH_REAL_QUERIES
    ):
        return candidate
    ladder = probe_ladder(codec.nlist)
    near = (codec.nprobe <= _FEWER * ladder) & (ladder <= _MORE * codec.nprobe)
    ladder = np.union1d(ladder[near], codec.nlist)
    tried = np.union1d(ladder[::2], codec.nlist)
    losses = np.interp(np.log(ladder), np.log(tried), _losses(candidate, validation, tried))
    count = workload.sample.source.count
    price = local.price(codec, candidate.k, count)

    def cost(nprobe: int) -> float:
        return local.cost(codec.model_copy(update={"nprobe": nprobe}), candidate.k, count)

    if not keep:
        return candidate.probing(best_probes(ladder, losses, cost, price))
    everywhere = validation.scores(candidate.probing(codec.nlist), whole=True)
    spare = 1 - keep / max(workload.assured(everywhere, held_out), keep)
    return candidate.probing(best_probes(ladder, losses, cost, _SPARE_PRICE * price, spare))


def _losses(candidate: Candidate, validation: CrossValidation, ladder: Ints) -> Floats:
    """The share of quality that each rung loses against the last.

    A loss of 2% in nDCG is a handful of queries, and mostly luck. The share of results that
    change is precise, so the loss is taken as a multiple of that, fitted over all the rungs.
    """
    changed, scores = np.zeros(len(ladder)), np.zeros(len(ladder))
    for trial, tested in validation.trials(candidate, whole=False):
        if trial is None:
            continue
        runs = [trial.rankings(tested, nprobe) for nprobe in ladder.tolist()]
        tops = [set(ranking[:DEPTH]) for ranking in runs[-1]]
        for at, run in enumerate(runs):
            missing = (top.difference(found[:DEPTH]) for top, found in zip(tops, run, strict=True))
            changed[at] += sum(map(len, missing)) / (DEPTH * len(validation.held_out))
            scores[at] += validation.workload.score(run, tested).sum()
    if not (scores[-1] and changed.any()):
        return changed
    harm = (1 - scores / scores[-1]) @ changed / (changed @ changed)
    return changed * max(float(harm), _LEAST_HARM)
