"""`demo`, `search`, `evaluate` and `info`."""

import re
from contextlib import closing
from typing import Annotated
from urllib.parse import quote

from typer import Option

from eigentrim.cli import arguments as arg
from eigentrim.cli import groups, output


def demo() -> None:
    """Compress and search a bundled sample of WordNet, offline."""
    from eigentrim.demo import run

    with output.progress_bars() as progress:
        result = run(progress)
    print(f"{result.documents:,} WordNet senses, embedded by all-MiniLM-L6-v2, in embedded Qdrant.")
    print(f"An example sentence must find its sense. Scored on {result.queries} unseen sentences:")
    output.print_table(
        ("", "method", "dimensions", "bytes a vector", "nDCG@10"),
        ((r.store, r.method, str(r.k), f"{r.bytes:,}", f"{r.ndcg:.3f}") for r in result.rows),
    )
    print(f'Searching {result.rows[-1].store.split()[1]} for "{result.query}":')
    for hit in result.hits:
        print(f"  {hit.score:.2f}  {hit.payload['title']}: {hit.payload['text']}")
    print("\nWordNet 3.0 Copyright 2006 by Princeton University. All rights reserved.")
    output.print_next("To try your own vectors", "plan", "SOURCE")


def search(
    target: arg.Target,
    *,
    queries: groups.Queries,
    limit: Annotated[int, Option(help="Hits for each query.")] = 10,
    where: Annotated[
        str | None, Option("--filter", metavar="JSON", help="A Qdrant filter, on either store.")
    ] = None,
    port: groups.Port,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with payloads.")] = False,
) -> None:
    """Search with original queries, and print a TREC run."""
    from eigentrim import CompressedCollection
    from eigentrim.readers.tables.objects import parse_json
    from eigentrim.stores.binding import bound
    from eigentrim.stores.locations import open_destination

    asked, condition = queries.required(), where and parse_json(where, "--filter")
    if asked.recording:  # it may hold the queries of other vectors too
        with closing(open_destination(port.of(target))) as destination:
            asked = ((made := destination.open(follow=True)) and bound(asked, made)) or asked
    with CompressedCollection.open(port.of(target)) as collection:
        ranked = collection.search(asked.vectors, limit, filter=condition or None)
    found = dict(zip(asked.ids, ranked, strict=True))
    if as_json:
        output.print_json({query: [hit._asdict() for hit in hits] for query, hits in found.items()})
        return
    sign = -1 if collection.transform.metric == "euclid" else 1  # in a run, higher is better
    for query, hits in found.items():
        lines = (
            f"{_word(query)} Q0 {_word(hit.id)} {rank} {sign * hit.score:.9g} eigentrim\n"
            for rank, hit in enumerate(hits, 1)
        )
        print("".join(lines), end="")


def _word(point_id: object) -> str:
    """White space in an id would shift the run's columns."""
    return re.sub(r"\s", lambda space: quote(space[0]), str(point_id))


def evaluate(
    target: arg.Target,
    *,
    source: arg.OtherSource = None,
    labels: groups.Labels,
    reading: groups.Reading,
    ports: groups.Ports,
    as_json: arg.Json = False,
) -> None:
    """Measure search quality, beside the uncompressed vectors of --source."""
    from eigentrim.collection import CompressedCollection

    asked = labels.required()
    original, compressed = ports.sides(source, target)
    with CompressedCollection.open(compressed) as collection, output.progress_bars() as progress:
        result = collection.evaluate(asked, original, progress=progress, **vars(reading))
    (output.print_json if as_json else output.print_evaluation)(result)
    if as_json:
        return
    if source is None:
        words = ["evaluate", target, "--source", "SOURCE", *groups.flags(labels, reading, ports)]
        output.print_next("To set this beside the uncompressed vectors", *words)
        return
    if (ndcg := result.metrics.get("ndcg@10")) and ndcg.uncompressed:
        print(
            f"The target keeps {ndcg.compressed / ndcg.uncompressed:.3f} of the source's nDCG@10."
        )
    words = ["verify", source, target, *groups.flags(labels, reading, ports)]
    output.print_next("To compare every point as well", *words)


def info(target: arg.Target, port: groups.Port, as_json: arg.Json = False) -> None:
    """Describe a compressed collection."""
    from eigentrim.collection import CompressedCollection

    with CompressedCollection.open(port.of(target)) as collection:
        (output.print_json if as_json else output.print_collection)(details := collection.info())
    if not as_json and details["phase"] != "copying":
        words = ["search", target, "--queries", "FILE", *groups.flags(port)]
        output.print_next("To search it", *words)
