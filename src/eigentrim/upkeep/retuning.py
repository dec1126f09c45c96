"""Changing how a live collection projects queries, if that wins on held-out ones."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, ConfigDict

from eigentrim.arrays import Floats, Ints
from eigentrim.errors import CheckFailed, InputError, warn
from eigentrim.evaluation.metrics import DEPTH
from eigentrim.evaluation.significance import standard_errors_ahead
from eigentrim.fitting.folds import FOLDS, deal
from eigentrim.labels import LabeledQueries
from eigentrim.migration.measuring import require_same_points
from eigentrim.progress import Progress
from eigentrim.spectral.query_side import tune
from eigentrim.stores.protocols.copying import Target
from eigentrim.stores.protocols.sources import Source
from eigentrim.transform import Transform, record, revision
from eigentrim.transform.marks import among, marks_of
from eigentrim.transform.revision import Revision
from eigentrim.upkeep import baseline
from eigentrim.upkeep.evidence import FEWEST, Evidence, gather
from eigentrim.upkeep.recalibration import recalibrated

_STRENGTHS = (0.25, 0.5, 1.0)
"""How far to go from the present query side to the one that was learned."""
_ENOUGH_HELD_OUT = 1200
_ERRORS_AHEAD = 2.0
_COMPARED = 200


class Retuning(BaseModel):
    model_config = ConfigDict(frozen=True)

    applied: bool
    revision: int
    """The collection's, afterwards."""
    wins: bool
    measure: str
    before: float
    after: float
    """Both are means over held-out queries, sent to the collection's own index."""
    standard_errors: float
    """By which `after` is ahead. It takes 2 to win."""
    queries: int
    held_out: int
    seconds: float


def require_retunable(transform: Transform, queries: LabeledQueries) -> None:
    queries.require_dim(transform.input_dim)
    if transform.method == "uncompressed":
        raise InputError("this collection is too small to have been compressed yet")
    if not queries.qrels and (transform.fit.labelled_queries or transform.fit.retuned_with_labels):
        raise InputError(
            "this collection has learned from labels, which queries without any would undo; "
            "give --qrels (a click log will do)"
        )


def retune(
    target: Target,
    queries: LabeledQueries,
    source: Source | None,
    dry_run: bool,
    progress: Progress,
) -> Retuning:
    started = time.monotonic()
    if source is not None:
        require_same_points(target, source)
    elif not queries.qrels:
        raise InputError("give --qrels, or the original vectors as --source, to learn from")
    target.follow()
    evidence = gather(target, queries, source, progress)
    present, everyone = evidence.transform, np.arange(len(evidence.groups))
    if not (telling := len(fresh := _fresh(evidence)) >= FEWEST):
        warn(
            f"the collection has already learned from all but {len(fresh)} of these queries, so "
            f"they flatter it, and none can win; bring {FEWEST} new ones, or --undo first"
        )
    held_out, scores = _held_out(evidence, fresh if telling else everyone, progress)
    before, best = evidence.score(present, held_out), int(scores.mean(axis=1).argmax())
    ahead = _ahead(scores[best], before, evidence.groups[held_out])
    wins = telling and ahead >= _ERRORS_AHEAD
    if wins and not dry_run:
        progress("Learning from every query", 0, 0)
        tuned = _finished(_learned(evidence, everyone)(_STRENGTHS[best]), evidence)
        _publish(target, present, lambda stored: stored.followed_by(tuned))
    if not dry_run:  # even after a loss, or drift would go on asking for a retune
        baseline.keep(target, queries)
    return Retuning(
        applied=wins and not dry_run,
        revision=target.transform.revision,
        wins=wins,
        measure="nDCG@10" if evidence.labelled else "agreement",
        before=float(before.mean()),
        after=float(scores[best].mean()),
        standard_errors=ahead,
        queries=len(everyone),
        held_out=len(held_out),
        seconds=time.monotonic() - started,
    )


def undo(target: Target) -> int:
    """Go back to the query side before the last retune, and from there to the migration's."""

    def undone(stored: Revision) -> Revision:
        if stored.current is None:
            raise InputError("there is no retune to undo: queries are projected as when migrated")
        return stored.undone()

    target.follow()
    _publish(target, target.transform, undone)
    return target.transform.revision


def _fresh(evidence: Evidence) -> Ints:
    """The queries whose answers no earlier retune knew, nor their twins'."""
    fit, groups = evidence.transform.fit, evidence.groups
    if fit.retuned_marks is None or (evidence.labelled and not fit.retuned_with_labels):
        return np.arange(len(groups))
    seen = groups[among(fit.retuned_marks, evidence.examples.queries)]
    return np.flatnonzero(~np.isin(groups, seen))


def _held_out(evidence: Evidence, fresh: Ints, progress: Progress) -> tuple[Ints, Floats]:
    """Some `fresh` queries, and for each strength their scores under what the others taught."""
    everyone, folds, scores = np.arange(len(evidence.groups)), list[Ints](), list[Floats]()
    hands = deal(evidence.groups, fresh, FOLDS, 0)
    for fold in reversed(hands):  # the first may be one great group of twins
        progress("Trying on held-out queries", len(folds), len(hands))
        at = _learned(evidence, np.setdiff1d(everyone, fold))
        scores.append(np.array([evidence.score(at(strength), fold) for strength in _STRENGTHS]))
        folds.append(fold)
        if sum(map(len, folds)) >= _ENOUGH_HELD_OUT:
            break
    return np.concatenate(folds), np.hstack(scores)


def _learned(evidence: Evidence, rows: Ints) -> Callable[[float], Transform]:
    present = evidence.transform
    ends = list(
        zip(present.query_map, tune(*present.query_map, evidence.examples, rows), strict=True)
    )
    return lambda strength: present.with_query_map(*(a + strength * (b - a) for a, b in ends))


def _ahead(challenger: Floats, incumbent: Floats, groups: Ints) -> float:
    """Twins count once, or one lucky query, repeated, would pass for firm evidence."""
    places = np.unique(groups, return_inverse=True)[1]
    return standard_errors_ahead(*(np.bincount(places, s) for s in (challenger, incumbent)))


def _finished(tuned: Transform, evidence: Evidence) -> Transform:
    present, queries = evidence.transform, evidence.examples.queries
    changes: dict[str, object] = {"retuned_marks": marks_of(queries, present.fit.retuned_marks)}
    if evidence.labelled:  # labels lead away from the original ranking, on purpose
        changes |= {"promised_agreement": None, "retuned_with_labels": True}
        share = (present.fit.agreement_share or 1) * _unchanged(present, tuned, evidence)
        changes["agreement_share"] = round(share, 3)
    return replace(recalibrated(tuned, evidence), fit=present.fit.model_copy(update=changes))


def _unchanged(present: Transform, tuned: Transform, evidence: Evidence) -> float:
    """The share of the top ten that stays, and with it of the agreement, at the least."""
    queries = evidence.examples.queries[:: 1 + len(evidence.groups) // _COMPARED]
    old, new = (evidence.target.tried(side, queries, DEPTH) for side in (present, tuned))
    stay = sum(len({*a.ids} & {*b.ids}) for a, b in zip(old, new, strict=True))
    return stay / sum(len(hits.ids) for hits in old)


def _publish(target: Target, seen: Transform, change: Callable[[Revision], Revision]) -> None:
    with target.revising():
        stored = Revision.read(target.migrated, target.notes.read(revision.NOTE), "the collection")
        if stored.number != seen.revision:
            raise CheckFailed("another run has retuned the collection meanwhile; run this again")
        target.notes.write(revision.NOTE, record.sealed(change(stored)))
    target.follow()
