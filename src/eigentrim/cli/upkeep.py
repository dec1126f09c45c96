"""`retune` and `drift`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from eigentrim.cli import arguments as arg
from eigentrim.cli import groups, output
from eigentrim.errors import InputError

if TYPE_CHECKING:
    from eigentrim.upkeep.retuning import Retuning

_FOLLOWING = "Clients, proxies and open handles take it up within ten seconds."


def retune(
    target: arg.Target,
    *,
    source: arg.OtherSource = None,
    labels: groups.Labels,
    undo: Annotated[bool, Option("--undo", help="Take back the last retune.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Measure, and change nothing.")] = False,
    reading: groups.Reading,
    ports: groups.Ports,
    as_json: arg.Json = False,
) -> None:
    """Improve a live collection from new queries or labels. No vector is rewritten."""
    from eigentrim.collection import CompressedCollection

    if undo and (groups.flags(labels) or source or dry_run):
        raise InputError("--undo takes no queries, --source or --dry-run")
    asked = None if undo else labels.required()
    original, compressed = ports.sides(source, target)
    with CompressedCollection.open(compressed) as docs, output.progress_bars() as progress:
        if asked is None:
            result, number = None, docs.undo_retune(vector=reading.vector)
        else:
            result = docs.retune(
                asked, original, dry_run=dry_run, progress=progress, **vars(reading)
            )
    place = [target, *groups.flags(groups.Reading(vector=reading.vector), ports)]
    if as_json:
        output.print_json(result or {"revision": number})
    elif result is None:
        print(f"The last retune is undone, as revision {number}. {_FOLLOWING}")
        output.print_next("To see the collection", "info", target, *groups.flags(ports.of_target))
    else:
        _print_retuning(result)
        if result.applied:
            output.print_next("To take it back", "retune", *place, "--undo")
        elif result.wins:
            given = [
                *(["--source", source] if source else []),
                *groups.flags(labels, reading, ports),
            ]
            output.print_next("To apply it", "retune", target, *given)
        else:
            words = ["drift", target, "--queries", "FILE", *groups.flags(ports.of_target)]
            output.print_next("To learn when later queries differ from these", *words)


def _print_retuning(result: Retuning) -> None:
    measure = result.measure + " with the full-size ranking" * (result.measure == "agreement")
    print(
        f"On {result.held_out:,} held-out queries of {result.queries:,}, {measure} goes from "
        f"{result.before:.4f} to {result.after:.4f} "
        f"({result.standard_errors:+.1f} standard errors)."
    )
    if result.applied:
        print(
            f"Revision {result.revision} took {result.seconds:.1f} s, and no vector was rewritten."
        )
        print(_FOLLOWING)
    elif result.wins:
        print("That would be applied. Nothing was changed.")
    else:
        print("That is no clear win, so searches stay as they are.")


def drift(
    target: arg.Target,
    *,
    queries: groups.Labels,
    vector: Annotated[
        str | None, Option(help="The named vector, if several are compressed.")
    ] = None,
    port: groups.Port,
    as_json: arg.Json = False,
) -> None:
    """Say whether new documents and queries still fit. Exits 1 when it is time to act."""
    from eigentrim.collection import CompressedCollection

    asked = queries.read()
    with CompressedCollection.open(port.of(target)) as docs:
        found, size = docs.drift(asked, vector=vector), docs.transform.k
    if as_json:
        output.print_json(found)
        raise Exit(not found.ok)
    for name, finding in (("documents", found.documents), ("queries", found.queries)):
        status = "not judged" if finding.status == "unknown" else finding.status
        print(f"  {name:<11}{status}: {finding.reason}")
    if found.last_noted:
        print(f"  {'last noted':<11}{found.last_noted:%Y-%m-%d %H:%M} UTC")
    place = [target, *groups.flags(groups.Reading(vector=vector), port)]
    if found.cure == "retune":
        words = ["retune", *place, *groups.flags(queries)]
        words += [] if queries.qrels else ["--source", "SOURCE"]
        output.print_next("The queries have changed, and the documents have not. Retune", *words)
    elif found.cure:
        advice = (
            "No retune can cure this. Migrate again, from vectors that include the new ones"
            if found.cure == "migrate"
            else "Go back to the old encoder, and write again what the new one wrote. Or embed "
            "everything with the new one, and migrate again"
        )
        output.print_next(advice, "migrate", "SOURCE", "NEW_TARGET", "--k", size)
    elif asked is None:
        words = ["drift", *place, "--queries", "FILE"]
        output.print_next("Nothing calls for action. To judge recent queries too", *words)
    else:
        words = ["retune", *place, *groups.flags(queries), "--dry-run"]
        words += [] if queries.qrels else ["--source", "SOURCE"]
        output.print_next("Nothing calls for action. To see what a retune would gain", *words)
    raise Exit(not found.ok)
