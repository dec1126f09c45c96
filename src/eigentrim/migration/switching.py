"""Cut-over, rollback and the end of a mirror. None of them deletes or changes the source.

Once the alias points at the target, the target has the last word: no pass overwrites it.
"""

from dataclasses import replace

from eigentrim.errors import CheckFailed, InputError
from eigentrim.labels import LabeledQueries
from eigentrim.migration import late, resizing
from eigentrim.migration.comparing import Comparison, compare, lasting
from eigentrim.migration.marks import Marks
from eigentrim.migration.pair import Pair, Work, require_origin
from eigentrim.migration.verifying import Verification, describe, verify
from eigentrim.stores.batch import Difference
from eigentrim.stores.protocols.copying import Target
from eigentrim.stores.protocols.switching import Late, Switch

_MOST_LATE = 10_000
_CARRYING = (
    "Repeat them through the alias. Or, if nobody has deleted or rewritten these points since, "
    "pause the writers and run cutover again with --carry-over, which copies them"
)
_BOTH_WRITTEN = (
    "They may have been written in the target too, so they are not copied. Where the source has "
    "the right version, repeat that write through the alias"
)


def cutover(
    work: Work,
    alias: str,
    queries: LabeledQueries | None,
    keep: float | None,
    replaces: str | None,
    carry_over: bool = False,
) -> Verification | None:
    """Run the last pass, verify, and point the alias at the target. None if it already does."""
    source, target = work.pair.source, work.pair.target
    switch = _switch(target)
    require_origin(source, target)
    with target.exclusive():
        if target.state.phase == "copying":
            raise CheckFailed("the migration has not finished; run it again first")
        previous = switch.table().get(alias)
        if previous == switch.target and target.state.alias == alias:
            _finish_cutover(work, switch, carry_over)
            return None
        _require_expected(work, alias, previous, replaces)
        switch.guard(alias)
        if not (reason := target.in_use()):
            source.settle()
            with work.pair.loading(bulk=False):
                compare(work, mend=True)
        elif not (switch.written or switch.mirrored()):  # else verifying shows what differs
            raise CheckFailed(f"the target is live ({reason}); a last pass would undo its writes")
        if replaces is not None and (drift := _drift(work, previous)):
            raise CheckFailed(
                f"{previous!r} differs from the source, so its writes would be left behind: "
                f"{'; '.join(drift)}. Repeat them in the source, or roll it back with --force"
                ". Or migrate with it as the source, which carries them"
            )
        verification = verify(replace(work, marks=(marks := Marks())), queries, keep)
        if not verification.ok:
            advice = " Pause the writers, or migrate with --mirror."
            if switch.mirrored():
                advice = " A slow mirrored write looks the same, so run cutover again."
            advice = advice if verification.counts and not reason else ""
            raise CheckFailed(
                f"the alias was not moved: {'; '.join(verification.failures)}.{advice}"
            )
        if switch.table().get(alias) != previous:
            raise CheckFailed(f"the alias {alias!r} was moved by someone else meanwhile")
        _note(target, phase="switching", alias=alias, previous=previous)
        switch.point(alias, switch.target)
        _go_live(target, switch, left := late.left_in_source(work, switch, marks))
    if left:
        raise CheckFailed(
            "the alias is moved, but writes reached the source during the switch: "
            f"{_described([one.difference for one in left])}. {_CARRYING}"
        )
    return verification


def _finish_cutover(work: Work, switch: Switch, carry_over: bool) -> None:
    target, left = work.pair.target, switch.late()
    if carry_over:
        late.carry_over(work.pair, switch, left)
    left = late.remaining(work.pair, left)
    if target.state.phase == "switching":  # the check after the switch was cut off
        left = late.undecided(work, switch)
    _go_live(target, switch, left)
    if left:
        found = _described([one.difference for one in left])
        raise CheckFailed(
            f"the alias is moved, but the source may have writes that the target lacks: {found}. "
            + (_BOTH_WRITTEN if carry_over or left[0].mark is None else _CARRYING)
        )


def _go_live(target: Target, switch: Switch, left: list[Late]) -> None:
    switch.note_late(left[:_MOST_LATE])
    if len(left) <= _MOST_LATE:
        _note(target, phase="live")


def rollback(work: Work, force: bool) -> str | None:
    """Point the alias back, and say where; unless the target has writes the source lacks."""
    target = work.pair.target
    switch = _switch(target)
    with target.exclusive():
        state = target.state
        if state.alias is None or state.phase not in ("switching", "live"):
            raise CheckFailed(
                f"{switch.target!r} has not been cut over to, so there is no way back"
            )
        back, current = _way_back(work, force), switch.table().get(state.alias)
        if current not in (switch.target, state.previous, back):
            raise CheckFailed(f"the alias {state.alias!r} now points at {current!r}; leaving it")
        switch.settle()
        lost = lasting(replace(work, marks=(marks := Marks())), most=None).listed
        if lost and not force:
            raise CheckFailed(
                f"rolling back would lose writes made since the cut-over: {_described(lost)}. "
                "Repeat them in the source, or pass --force; the target is kept either way"
            )
        _note(target, phase="live")  # so that no pass follows a crash in the next steps
        switch.point(state.alias, back)
        left = [] if lost else late.left_in_target(work, switch, marks)
        if lost or left:
            switch.mark_written()  # it now holds the only copy of something
        switch.note_late([])
        _note(target, phase="ready", alias=None, previous=None)
    if left:
        raise CheckFailed(
            "the alias is restored, but writes reached the target during the switch: "
            f"{_described(left)}. The target keeps them; repeat them through the alias"
        )
    return back


def _way_back(work: Work, force: bool) -> str | None:
    """Where the alias was; or the source, if that was an earlier target which has fallen behind."""
    state = work.pair.target.state
    beside = work.pair.source.name if state.origin.same_server else None
    if not (drift := _drift(work, state.previous)):
        return state.previous or beside
    if beside is None and not force:
        raise CheckFailed(
            f"the alias would go back to {state.previous!r}, which has fallen behind the source: "
            f"{'; '.join(drift)}. Point the applications at the source's server, or pass --force"
        )
    return beside or state.previous


def finalise(work: Work, force: bool) -> None:
    """End a mirror. Whichever collection the alias points at gets the writes from then on."""
    target = work.pair.target
    switch = _switch(target)
    if not switch.mirrored():
        raise CheckFailed(f"{switch.target!r} is not being mirrored")
    resizing.require_no_resize(target, switch)
    with target.exclusive():
        checked = target.state.phase in ("switching", "live") and not (force or switch.reopened)
        if checked and (found := describe(lasting(work))):
            raise CheckFailed(
                f"source and target differ: {'; '.join(found)}. The target has every write made "
                "through the alias since the cut-over. Repeat there any that went to the source "
                "alone; then pass --force if they still differ. Both are kept as they are"
            )
        switch.mirror(None)
    resizing.end_reopened(target, switch)


def _switch(target: Target) -> Switch:
    if target.switch is None:
        raise InputError("this store has no aliases; point the application at the target itself")
    return target.switch


def _require_expected(work: Work, alias: str, previous: str | None, replaces: str | None) -> None:
    source, target = work.pair.source, work.pair.target
    if _switch(target).is_collection(alias):
        raise CheckFailed(
            f"{alias!r} is a collection's real name, and an alias cannot share it. Either create a "
            f"new alias for {alias!r}, move the applications to it and cut that over (safe, with "
            "rollback); or cut over to a new alias and then rename it in the applications; or, "
            f"with a snapshot taken and the writers stopped, delete {alias!r} yourself and create "
            "the alias (no rollback)"
        )
    expected = replaces or (source.name if target.state.origin.same_server else None)
    if previous not in (None, expected):
        raise CheckFailed(
            f"the alias {alias!r} points at {previous!r}, not at the source; "
            f"if that is expected, and it has no writes of its own, pass --replaces {previous}"
        )


def _drift(work: Work, name: str | None) -> list[str]:
    """How an earlier target differs from the source. Of any other we have the user's word."""
    source, server = work.pair.source, work.pair.target.server
    if name == source.name and work.pair.target.state.origin.same_server:
        return []
    if name and (behind := resizing.made_from(source, work.pair.target, name)):
        return describe(lasting(replace(work, pair=behind)))
    earlier = name and server and server.sibling(name)
    if not earlier or earlier.transform.input_dim != source.dim:
        return []
    if earlier.state.origin.vector != source.vector:
        return []
    return describe(lasting(replace(work, pair=Pair(source, earlier))))


def _described(differences: list[Difference]) -> str:
    comparison = Comparison()
    comparison.note(differences)
    return "; ".join(describe(comparison))


def _note(target: Target, **changes: object) -> None:
    target.checkpoint(target.state.model_copy(update=changes))
