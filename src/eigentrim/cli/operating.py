"""`verify`, `cutover`, `rollback` and `finalise`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from eigentrim.cli import arguments as arg
from eigentrim.cli import groups, output

if TYPE_CHECKING:
    from eigentrim.collection import CompressedCollection


@contextmanager
def _opened(
    target: Any, ray: str | None, **reading: Any
) -> Iterator[tuple[CompressedCollection, dict[str, Any]]]:
    from eigentrim.collection import CompressedCollection

    with CompressedCollection.open(target) as collection, output.progress_bars() as progress:
        yield collection, {"ray": ray, "progress": progress, **reading}


def verify(
    source: arg.Source,
    target: arg.Target,
    *,
    keep: arg.Floor = None,
    labels: groups.Labels,
    reading: groups.Reading,
    ray: arg.Ray = None,
    ports: groups.Ports,
    as_json: arg.Json = False,
) -> None:
    """Compare every point and setting, and measure search quality. Exits 1 if anything differs."""
    asked = labels.read()
    original, compressed = ports.sides(source, target)
    with _opened(compressed, ray, **vars(reading)) as (docs, how):
        result = docs.verify(original, queries=asked, keep=keep, **how)
    (output.print_json if as_json else output.print_verification)(result)
    if not as_json and result.ok and arg.is_qdrant(target):
        words = [
            "cutover",
            source,
            target,
            "--alias",
            "NAME",
            *groups.flags(labels, reading, ports),
        ]
        words += [] if keep is None else ["--keep", str(keep)]
        output.print_next("To point the name that applications use at it", *words)
    elif not as_json and result.ok:
        queries = groups.flags(groups.Queries(labels.queries, labels.query_ids, labels.embed))
        output.print_next("To search it", "search", target, *queries or ["--queries", "FILE"])
    elif not as_json and any(result.counts.values()):
        print("\nTo catch up with the source, run the same migrate command again.")
    elif not as_json and result.quality and result.quality.failures():
        words = ["plan", source, *groups.flags(labels, reading, groups.Port(ports.grpc_port))]
        output.print_next("To find a size that keeps more", *words)
    raise Exit(0 if result.ok else 1)


def cutover(
    source: arg.Source,
    target: arg.Target,
    *,
    alias: Annotated[str, Option(help="The name that applications use.")],
    keep: arg.Floor = None,
    replaces: Annotated[
        str | None, Option(help="Where the alias points now, if not at SOURCE.")
    ] = None,
    carry_over: Annotated[
        bool,
        Option(
            "--carry-over", help="After a cut-over that listed late writes: copy them from SOURCE."
        ),
    ] = False,
    labels: groups.Labels,
    reading: groups.Reading,
    ray: arg.Ray = None,
    ports: groups.Ports,
    as_json: arg.Json = False,
) -> None:
    """Run the last pass, verify, and point the alias at TARGET."""
    asked = labels.read()
    original, compressed = ports.sides(source, target)
    with _opened(compressed, ray, **vars(reading)) as (docs, how):
        result = docs.cutover(
            original,
            alias,
            queries=asked,
            keep=keep,
            replaces=replaces,
            carry_over=carry_over,
            **how,
        )
        mirrored = docs.info().get("mirrored")
    if as_json:
        output.print_json(
            {"alias": alias, "verification": result and result.model_dump(mode="json")}
        )
        return
    if result:
        output.print_verification(result)
    print(f"The alias {alias!r} points at the compressed collection. The source is untouched.")
    if mirrored:
        output.print_next(
            "To end mirroring, once you are content",
            "finalise",
            target,
            *groups.flags(ports.of_target),
        )
    words = ["rollback", target, "--source", source, *groups.flags(reading, ports)]
    output.print_next("To go back", *words)


def rollback(
    target: arg.Target,
    *,
    source: arg.OtherSource = None,
    force: arg.Force = False,
    reading: groups.Reading,
    ray: arg.Ray = None,
    ports: groups.Ports,
    as_json: arg.Json = False,
) -> None:
    """Point the alias back, unless writes would be lost."""
    original, compressed = ports.sides(source, target)
    with _opened(compressed, ray, **vars(reading)) as (docs, how):
        back = docs.rollback(original, force=force, **how)
    if as_json:
        output.print_json({"collection": back})
    else:
        print(
            f"The alias points at {back!r} again."
            if back
            else "The alias is removed; use the source."
        )
        words = ["cutover", source or "SOURCE", target, "--alias", "NAME"]
        words += groups.flags(reading, ports)
        output.print_next("The compressed collection is kept. To switch to it again", *words)


def finalise(
    target: arg.Target,
    *,
    force: arg.Force = False,
    ray: arg.Ray = None,
    port: groups.Port,
    as_json: arg.Json = False,
) -> None:
    """End mirroring, after which writes go only where the alias points."""
    with _opened(port.of(target), ray) as (docs, how):
        docs.finalise(force=force, **how)
    if as_json:
        output.print_json({"mirrored": False})
    else:
        print("Mirroring has ended. Both collections are kept; delete the source when you choose.")
