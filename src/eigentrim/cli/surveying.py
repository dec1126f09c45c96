"""`plan` on Qdrant: the verdict on one collection, and the survey of a server."""

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from eigentrim.cli import output
from eigentrim.errors import InputError

if TYPE_CHECKING:
    from eigentrim.planning.survey import Saving
    from eigentrim.planning.verdict import Verdict


def print_verdict(verdict: Verdict, labelled: bool) -> None:
    from eigentrim.report.verdict import shown

    table = shown(verdict, labelled)
    output.print_table(table.header, table.rows)
    print(*table.notes, "", verdict.sentence, sep="\n")
    if table.request:
        print(f"\n{table.request}")


def survey_server(url: str, server: Any, options_given: bool, as_json: bool) -> None:
    from rich.filesize import decimal

    from eigentrim.planning.survey import survey

    def both(saving: Saving) -> str:
        sizes = (("-" if n < 0 else "") + decimal(abs(n)) for n in (saving.ram, saving.disk))
        return "\n".join(sizes)

    if options_given:
        raise InputError(
            "a whole server is surveyed at the usual settings; those options need one collection, "
            "as http(s)://HOST:PORT/collections/NAME"
        )
    with output.progress_bars() as progress:
        found = survey(server, progress=progress)
    if as_json:
        output.print_json(found)
        return
    if found.ranked:
        output.print_table(
            (
                "collection",
                "points",
                "dimensions",
                "",
                "now",
                "Qdrant's own saves",
                "eigentrim saves",
            ),
            (
                (
                    each.collection,
                    f"{each.points:,}",
                    " + ".join(map(str, each.vectors.values())),
                    "RAM\ndisk",
                    f"{decimal(each.now.ram)}\n{decimal(each.now.disk)}",
                    both(each.native),
                    both(each.eigentrim),
                )
                for each in found.ranked
            ),
        )
        print(
            "Savings are for the usual settings: 1-bit codes, and for eigentrim a quarter of the "
            "dimensions, but at least 192. No quality was measured."
        )
    elif not found.skipped:
        print("The server has no collections that this key may see.")
    for name, reason in found.skipped.items():
        print(f"Skipped {name}: {reason}")
    for top in found.ranked[:1]:
        first = (
            f"{url.rstrip('/').removesuffix('/collections')}/collections/{quote(top.collection)}"
        )
        widest = max(top.vectors, key=top.vectors.__getitem__)
        named = ["--vector", widest] * bool(widest or len(top.vectors) > 1)
        output.print_next("For the quality, and a verdict", "plan", first, *named)
