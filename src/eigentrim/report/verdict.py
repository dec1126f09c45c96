"""A verdict as a table and a few sentences, for the terminal and the page alike."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from rich.filesize import decimal

from eigentrim.stores.bills import RAM_PRICE

if TYPE_CHECKING:
    from eigentrim.planning.verdict import Column, Verdict


class Shown(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    request: str | None
    """What applies the native setting, if that is the one to take."""


def shown(verdict: Verdict, labelled: bool) -> Shown:
    named = {
        "as it is": verdict.now,
        "Qdrant's own": verdict.native,
        "eigentrim": verdict.eigentrim,
    }
    columns = {name: column for name, column in named.items() if column}
    cells: dict[str, Callable[[Column], str]] = {
        "setting": lambda column: column.setting,
        "nDCG@10 kept" if labelled else "neighbours kept": _kept,
        "RAM": lambda column: decimal(column.bill.ram),
        "disk": lambda column: decimal(column.bill.disk),
        "  this vector": lambda column: decimal(_own(column)),
        "  not yet filled": lambda column: decimal(column.bill.reserved.disk),
        "transform, in both": lambda c: decimal(c.bill.transform) if c.bill.transform else "",
        "query CPU": lambda column: f"{column.bill.query_cpu:.0%}",
        "disk reads a query": lambda c: "many" if (n := c.bill.disk_reads) is None else str(n),
    }
    notes = [
        "RAM and disk are for the whole collection once indexed, "
        + (
            "as the server's memory report counts them."
            if verdict.measured
            else "estimated from a sample, as no server reported them."
        )
        + f" The bill is what is filled and the transform, with RAM at {RAM_PRICE} times the "
        "price of disk. Query CPU is modelled, and quality is against an exact search."
    ]
    if not labelled:
        notes.append(
            "Without labels, only the overlap with today's top ten is known, and not whether the "
            "results that change are any worse. Overlap flatters Qdrant's own setting, which "
            "ranks by the original vectors, and understates a migration. Fifty labelled queries "
            "or more would measure relevance."
        )
    if (sent := verdict.now.searched_with) is not None:
        notes.append(
            "The quality as it is comes from the server's own answers, under "
            + (f"the recording's usual {json.dumps(sent)}." if sent else "its default parameters.")
        )
    request, params = None, json.dumps({"params": verdict.search_params})
    if verdict.take == "native":
        request = f"{verdict.request}\n\nThen add to each search for ten points: {params}"
    elif verdict.native and verdict.native.setting == verdict.now.setting:
        notes.append(f"For the quality under Qdrant's own, a search for ten points needs {params}")
    rows = [[name, *map(cell, columns.values())] for name, cell in cells.items()]
    return Shown(["", *columns], rows, notes, request)


def _kept(column: Column) -> str:
    if (kept := column.kept) is None:
        return "not known"
    return f"{kept.value:.3f}" + (
        f" ({kept.low:.2f} to {kept.high:.2f})" if kept.low < kept.high else ""
    )


def _own(column: Column) -> int:
    return sum(column.bill.parts[name].disk for name in ("vectors", "codes", "graph"))
