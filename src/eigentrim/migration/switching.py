"""Cut-over, rollback and the end of a mirror. None of them deletes or changes the source."""

from dataclasses import replace

from eigentrim.errors import CheckFailed, InputError
from eigentrim.labels import LabeledQueries
from eigentrim.migration.comparing import compare, lasting
from eigentrim.migration.pair import Pair, Work, require_origin
from eigentrim.migration.verifying import Verification, describe, verify
from eigentrim.stores.protocols.copying import Target
from eigentrim.stores.protocols.switching import Switch


def cutover(
    work: Work, alias: str, queries: LabeledQueries | None, keep: float | None, replaces: str | None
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
            _note(target, phase="live")
            return None
        _require_expected(work, alias, previous, replaces)
        if not switch.written:  # else the pass would undo those writes; verifying shows them
            if reason := target.in_use():
                raise CheckFailed(
                    f"the target is live ({reason}); a last pass would undo its writes"
                )
            work.pair.source.settle()
            with work.pair.loading(bulk=False):
                compare(work, mend=True)
        verification = verify(work, queries, keep)
        if not verification.ok:
            moving = verification.counts and not switch.written
            advice = " Pause the writers, or migrate with --mirror." if moving else ""
            raise CheckFailed(
                f"the alias was not moved: {'; '.join(verification.failures)}.{advice}"
            )
        if replaces is not None and (drift := _drift(work, previous)):
            raise CheckFailed(
                f"{previous!r} differs from the source, so its writes would be left behind: "
                f"{'; '.join(drift)}. Repeat them in the source, or roll it back with --force"
            )
        if switch.table().get(alias) != previous:
            raise CheckFailed(f"the alias {alias!r} was moved by someone else meanwhile")
        _note(target, phase="switching", alias=alias, previous=previous)
        switch.point(alias, switch.target)
        _note(target, phase="live")
        late = _written_meanwhile(work)
    if late:
        raise CheckFailed(
            f"the alias is moved, but writes came during the switch: {'; '.join(late)}. "
            "Any that went to the source are only there; repeat those through the alias"
        )
    return verification


def rollback(work: Work, force: bool) -> str | None:
    """Point the alias back, and say where; unless the target has writes the source lacks."""
    source, target = work.pair.source, work.pair.target
    switch = _switch(target)
    with target.exclusive():
        state = target.state
        if state.alias is None or state.phase not in ("switching", "live"):
            raise CheckFailed(
                f"{switch.target!r} has not been cut over to, so there is no way back"
            )
        beside = source.name if state.origin.same_server else None
        back = beside if _drift(work, state.previous) else state.previous or beside
        current = switch.table().get(state.alias)
        if current not in (switch.target, state.previous, back):
            raise CheckFailed(f"the alias {state.alias!r} now points at {current!r}; leaving it")
        lost = describe(lasting(work))
        if lost and not force:
            raise CheckFailed(
                f"rolling back would lose writes made since the cut-over: {'; '.join(lost)}. "
                "Repeat them in the source, or pass --force; the target is kept either way"
            )
        switch.point(state.alias, back)
        late = [] if lost else _written_meanwhile(work)
        if lost or late:
            switch.mark_written()  # it now holds the only copy of something
        _note(target, phase="ready", alias=None, previous=None)
    if late:
        raise CheckFailed(
            f"the alias is restored, but writes came during the switch: {'; '.join(late)}"
        )
    return back


def finalise(work: Work, force: bool) -> None:
    """End a mirror. Whichever collection the alias points at gets the writes from then on."""
    target = work.pair.target
    switch = _switch(target)
    if not switch.mirrored():
        raise CheckFailed(f"{switch.target!r} is not being mirrored")
    with target.exclusive():
        if target.state.phase == "live" and not force and (found := describe(lasting(work))):
            raise CheckFailed(
                f"source and target differ: {'; '.join(found)}. Run migrate again to make the "
                "target follow the source, which drops what only the target has; or pass --force "
                "to keep the target as it is"
            )
        switch.mirror(None)


def _switch(target: Target) -> Switch:
    if target.switch is None:
        raise InputError("only Qdrant has aliases; point the application at the FAISS folder")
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
    earlier = name and server and server.sibling(name)
    if not earlier or earlier.transform.input_dim != source.dim:
        return []
    if earlier.state.origin.vector != source.vector:
        return []
    return describe(lasting(replace(work, pair=Pair(source, earlier))))


def _written_meanwhile(work: Work) -> list[str]:
    """Qdrant has no change feed, so a writer that was not paused shows only in another pass."""
    if _switch(work.pair.target).mirrored():
        return []
    work.pair.source.settle()
    return describe(lasting(work))


def _note(target: Target, **changes: object) -> None:
    target.checkpoint(target.state.model_copy(update=changes))
