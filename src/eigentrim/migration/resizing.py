"""What a migration needs besides, when its source is a compressed collection.

If that kept no originals, its own source does. A mirror must then feed that one too, or a pass
that raced with a write would find the new vector nowhere.
"""

from collections.abc import Iterator, Sequence

from eigentrim.errors import CheckFailed, InputError, some, warn
from eigentrim.labels import LabeledQueries
from eigentrim.migration.comparing import Comparison, rechecked
from eigentrim.migration.pair import Pair, on_one_server
from eigentrim.migration.verifying import describe
from eigentrim.stores.protocols.copying import Destination, HoldsSeveral, Target
from eigentrim.stores.protocols.sources import Compressed, Source
from eigentrim.stores.protocols.switching import Switch


def vet(source: Source, destination: Destination, vectors: Sequence[str], mirror: bool) -> None:
    """`vectors` are those that the migration compresses."""
    if isinstance(source, Compressed) and isinstance(destination, HoldsSeveral):
        for name in (name for name in source.compressed if name not in vectors):
            raise InputError(
                f"the source also holds {name!r} compressed, which cannot be copied as it is; "
                f"add --also {name}"
            )
    for compressed, keeper in _keepers(source) if mirror else ():
        if not on_one_server(keeper, compressed.address):
            raise InputError(
                "--mirror needs the originals in a collection on the same server, where each new "
                "vector can go too; put them there, or leave out --mirror and pause the writers"
            )


def warn_of_forgetting(source: Source, queries: LabeledQueries | None) -> None:
    """For a new fit. What a transform has learned does not carry over to another."""
    if not isinstance(source, Compressed) or source.transform is None:
        return
    fit = source.transform.fit
    labels = fit.retuned_with_labels or fit.method == "refined" or fit.method.endswith("+rrc")
    asked = fit.retuned_marks or fit.method == "distilled"
    if (labels and not (queries and queries.qrels)) or (asked and queries is None):
        what, how = ("labels", "--queries and --qrels") if labels else ("queries", "--queries")
        warn(
            f"the source has learned from {what}{f' for {source.vector!r}' * bool(source.vector)}, "
            "and the new target starts afresh, so it may search worse even if it is larger; "
            f"give {how} again, or retune it before the cut-over"
        )


def mirror_originals(source: Source, target: Target) -> None:
    for compressed, keeper in reversed(list(_keepers(source))):
        switch = _switch_of(target, compressed.name)
        if switch is None or (switch.target in switch.mirrors() and not switch.reopened):
            continue
        if switch.target not in switch.mirrors() and (used := switch.aliases_of(keeper.name or "")):
            raise CheckFailed(
                f"{keeper.name!r} has the originals of {compressed.name!r}, so a mirror must write "
                f"to both, but applications use it as {some(used)}. Migrate from {keeper.name!r} "
                "itself, or remove that alias"
            )
        switch.mirror(keeper.name, reopened=True)


def require_originals(pair: Pair, found: Comparison) -> None:
    """After a pass. A write that was on its way to the keeper is forgiven."""
    listed = [difference for difference in found.listed if difference.kind == "original"]
    if not (lost := [d for d in rechecked(pair, listed) if d.kind == "original"]):
        return
    named = Comparison()
    named.note(lost)
    named.counts["original"] += found.counts["original"] - len(listed)
    *_, (_, keeper) = _keepers(pair.source)
    where = repr(keeper.name) if keeper.name else "the file of originals"
    mirrored = pair.target.switch and pair.target.switch.mirrored()
    cure = "upsert them as the application does" if mirrored else f"add them to {where}"
    raise CheckFailed(
        f"{where} has fallen behind the compressed source, which has {describe(named)[0]}. The "
        f"rest is copied. Embed those again and {cure}, or delete them; then run this again. "
        "verify --json lists up to a thousand"
    )


def made_from(source: Source, target: Target, name: str) -> Pair | None:
    """A compressed source beside its own source, if that is called `name`."""
    beside = isinstance(source, Compressed) and target.state.origin.same_server
    earlier = target.server.sibling(source.name or "") if beside and target.server else None
    if earlier is None or earlier.switch is None or earlier.state.origin.collection != name:
        return None
    return Pair(own, earlier) if (own := earlier.switch.source()) else None


def require_no_resize(target: Target, switch: Switch) -> None:
    """For ending the target's mirror."""
    if not target.codec.rescore and (later := _fed_by(switch)):
        raise CheckFailed(
            f"{some(later)} is a resize of {switch.target!r}, and needs the originals that this "
            "mirror keeps up to date; finalise that first"
        )


def end_reopened(target: Target, switch: Switch) -> None:
    """End the mirrors that were on for this target's sake alone."""
    earlier = _switch_of(target, target.state.origin.collection)
    while earlier and earlier.reopened and not _fed_by(earlier):
        keeper = switch.mirrors().get(earlier.target)
        earlier.mirror(None)
        earlier = _switch_of(target, keeper)


def _fed_by(switch: Switch) -> list[str]:
    return [target for target, source in switch.mirrors().items() if source == switch.target]


def _switch_of(target: Target, name: str | None) -> Switch | None:
    sibling = target.server.sibling(name) if name and target.server else None
    return None if sibling is None else sibling.switch


def _keepers(source: Source) -> Iterator[tuple[Source, Source]]:
    while isinstance(source, Compressed) and source.keeper is not None:
        yield source, source.keeper
        source = source.keeper
