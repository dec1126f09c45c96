"""Whether to migrate, to switch on the server's own quantisation, or to leave things alone."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from eigentrim.evaluation.significance import Interval
from eigentrim.fitting.cross_validation import Candidate, CrossValidation
from eigentrim.fitting.recipes import Recipe
from eigentrim.progress import Progress
from eigentrim.stores.bills import Bill, Billing, Native
from eigentrim.stores.codecs import Codec

Take = Literal["now", "native", "eigentrim"]

_WORTH_MIGRATING = 0.25
_WORTH_MIGRATING_BLIND = 0.5
"""Without labels, nobody knows what the changed results cost, so the saving must be larger."""
_WORTH_A_REQUEST = 0.1
_WHOLE = Interval(value=1, low=1, high=1)


class Column(BaseModel):
    model_config = ConfigDict(frozen=True)

    setting: str
    kept: Interval | None
    """The share of exact, uncompressed quality, on queries that were set aside; None if unknown."""
    bill: Bill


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
    ours: Column, floor: float, billing: Billing, tried: CrossValidation, progress: Progress
) -> Verdict:
    """`floor` is the share of quality that a setting must keep to be recommended."""
    workload = tried.workload
    validation = CrossValidation(tried.fitter, workload, billing.native_codecs, True, progress)

    def alone(codec: Codec) -> Candidate:
        return Candidate(Recipe("none"), workload.sample.source.dim, codec)

    def passes(native: Native) -> bool:
        scores = validation.scores(alone(native.codec))
        return workload.assured(scores, validation.held_out) >= floor

    def kept(codec: Codec | None) -> Interval | None:
        if codec is None or not codec.trained:
            return _WHOLE if codec else None
        trial, reserved = validation.trial(alone(codec), validation.choosing, True), tried.reserved
        if trial is None or not len(reserved):
            return None
        return workload.estimate(trial.scores(reserved), reserved)[1]

    natives = sorted(billing.natives(), key=lambda native: native.bill.price)
    best = next(filter(passes, natives), natives[-1] if natives else None)
    now = Column(setting=billing.setting_now, kept=kept(billing.codec_now), bill=billing.now())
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


def _decide(
    now: Column, native: Column | None, ours: Column, floor: float, labelled: bool, in_place: bool
) -> tuple[Take, str]:
    take: Take = "now"
    rival, named, advice = now, "the collection as it is", "Leave the collection as it is"
    if native and _keeps(native, floor) and _saving(native, now) >= _WORTH_A_REQUEST:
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


def _keeps(column: Column, floor: float) -> bool:
    return column.kept is None or column.kept.value >= floor


def _saving(column: Column, other: Column) -> float:
    return 1 - column.bill.price / max(other.bill.price, 1)
