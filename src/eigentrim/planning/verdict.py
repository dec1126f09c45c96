"""Whether to migrate, to switch on the server's own quantisation, or to leave things alone."""

import json
from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from eigentrim.evaluation.metrics import DEPTH
from eigentrim.evaluation.significance import Interval
from eigentrim.fitting.cross_validation import Candidate, CrossValidation
from eigentrim.fitting.recipes import Recipe
from eigentrim.progress import Progress
from eigentrim.recording import Asked
from eigentrim.stores.bills import Bill, Billing, Native
from eigentrim.stores.codecs import Codec

Take = Literal["now", "native", "eigentrim"]

_WORTH_MIGRATING = 0.25
_WORTH_MIGRATING_BLIND = 0.5
"""Without labels, nobody knows what the changed results cost, so the saving must be larger."""
_WORTH_A_REQUEST = 0.1
_MOST_LIVE_QUERIES = 300
_WHOLE = Interval(value=1, low=1, high=1)


class Column(BaseModel):
    model_config = ConfigDict(frozen=True)

    setting: str
    kept: Interval | None
    """The share of exact, uncompressed quality, on queries that were set aside; None if unknown."""
    bill: Bill
    searched_with: dict[str, Any] | None = None
    """If `kept` is from the server's own answers, the `params` that were sent."""


class Verdict(BaseModel):
    model_config = ConfigDict(frozen=True)

    take: Take
    sentence: str
    now: Column
    native: Column | None
    eigentrim: Column
    request: str | None
    """The HTTP request that applies the native setting."""
    search_params: dict[str, Any] | None
    """What searches must then send as `params`, at a limit of ten."""
    measured: bool
    """Whether the server reported what it holds, or that was estimated from a sample."""


def judge(
    ours: Column,
    floor: float,
    billing: Billing,
    tried: CrossValidation,
    recorded: list[Asked],
    progress: Progress,
) -> Verdict:
    """`floor` is the share of quality that a setting must keep to be recommended."""
    workload = tried.workload
    validation = CrossValidation(tried.fitter, workload, billing.native_codecs, True, progress)

    def alone(codec: Codec) -> Candidate:
        return Candidate(Recipe("none"), workload.sample.source.dim, codec)

    def passes(native: Native) -> bool:
        scores = validation.scores(alone(native.codec))
        return workload.assured(scores, validation.held_out) >= floor

    def kept(codec: Codec) -> Interval | None:
        trial, reserved = validation.trial(alone(codec), validation.choosing, True), tried.reserved
        if trial is None or not len(reserved):
            return None
        return workload.estimate(trial.scores(reserved), reserved)[1]

    natives = sorted(billing.natives(), key=lambda native: native.bill.price)
    best = next(filter(passes, natives), natives[-1] if natives else None)
    now = _as_it_is(billing, tried, recorded)
    native = best and Column(setting=best.setting, kept=kept(best.codec), bill=best.bill)
    take, sentence = _decide(now, native, ours, floor, workload.labelled, billing.in_place)
    return Verdict(
        take=take,
        sentence=sentence,
        now=now,
        native=native,
        eigentrim=ours,
        request=best and best.request,
        search_params=best and best.search_params,
        measured=billing.measured,
    )


def _as_it_is(billing: Billing, tried: CrossValidation, recorded: list[Asked]) -> Column:
    """What codes keep depends on how they are searched, so the server itself is asked."""
    now = Column(setting=billing.setting_now, kept=None, bill=billing.now())
    if billing.exact_now:
        return now.model_copy(update={"kept": _WHOLE})
    workload, chosen = tried.workload, tried.reserved[:_MOST_LIVE_QUERIES]
    if not len(chosen):
        return now
    seen = Counter(json.dumps(asked.params or {}, sort_keys=True) for asked in recorded)
    params = json.loads(max(seen, key=seen.__getitem__, default="{}"))
    limit = DEPTH + any(workload.own[query] for query in chosen)  # a document finds itself
    found = billing.found_now(workload.queries[chosen], Asked(limit, None, params))
    if found is None:
        return now
    kept = workload.estimate(workload.score(found, chosen), chosen)[1]
    return now.model_copy(update={"kept": kept, "searched_with": params})


def _decide(
    now: Column, native: Column | None, ours: Column, floor: float, labelled: bool, in_place: bool
) -> tuple[Take, str]:
    take: Take = "now"
    rival, named, advice = now, "the collection as it is", "Leave the collection as it is"
    if native and _keeps(native, floor) and _worth_a_request(native, now, floor):
        take, rival, named = "native", native, "Qdrant's own quantisation"
        advice = f"Use {named}" + (", in place" if in_place else "")
    saving, enough = _saving(ours, rival), _WORTH_MIGRATING if labelled else _WORTH_MIGRATING_BLIND
    if ours.kept is None:
        return take, f"{advice}: there are too few queries to tell what a migration would keep."
    if not _keeps(ours, floor):
        return take, f"{advice}: a migration would keep only {ours.kept.value:.3f} of the quality."
    if saving >= enough:
        return "eigentrim", f"Migrate: the bill is {saving:.0%} smaller than with {named}."
    if saving >= 0 and labelled and rival.kept and ours.kept.low > rival.kept.high:
        gain = ours.kept.value / rival.kept.value - 1
        return "eigentrim", f"Migrate: nDCG@10 is {gain:.0%} higher than with {named}, for less."
    if saving <= 0:
        return take, f"{advice}: a migration would not make the bill any smaller."
    return take, f"{advice}: a migration would save only {saving:.0%} more, too little to pay off."


def _worth_a_request(native: Column, now: Column, floor: float) -> bool:
    """It saves enough; or today's codes clearly lose too much, and these cost hardly more."""
    mends = now.kept is not None and now.kept.high < floor and native.setting != now.setting
    return _saving(native, now) >= (-_WORTH_A_REQUEST if mends else _WORTH_A_REQUEST)


def _keeps(column: Column, floor: float) -> bool:
    return column.kept is None or column.kept.value >= floor


def _saving(column: Column, other: Column) -> float:
    return 1 - column.bill.price / max(other.bill.price, 1)
