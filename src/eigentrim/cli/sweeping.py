"""`sweep`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from eigentrim.cli import arguments as arg
from eigentrim.cli import groups, output
from eigentrim.errors import InputError

if TYPE_CHECKING:
    from eigentrim.planning.sweep_table import Cell, Sweep

_SIGNIFICANT = 0.05


def sweep(
    source: arg.Source,
    *,
    k: Annotated[list[int], Option("--k", "-k", help="The dimensions to keep; repeatable.")],
    method: Annotated[
        list[str] | None,
        Option(
            help="Repeatable: those of fit, gamma=G, oracle, rrc-support, rrc-direct, "
            "rrc-shrunken. By default the papers' six."
        ),
    ] = None,
    labels: groups.Labels,
    train_queries: Annotated[
        Path | None, Option(help="Queries to learn from; else --queries are cross-fitted.")
    ] = None,
    train_query_ids: Annotated[Path | None, Option(help="Their ids.")] = None,
    train_qrels: Annotated[Path | None, Option(help="Their labels.")] = None,
    seed: Annotated[list[int] | None, Option(help="Repeatable; 1999, 5 and 2026.")] = None,
    against: Annotated[
        str | None, Option(metavar="METHOD", help="What the others are tested against; spectemp.")
    ] = None,
    measure: Annotated[str | None, Option(help="ndcg@10 (default), mrr@10, recall@10.")] = None,
    tail: Annotated[float, Option(help="The share of the spectrum taken for noise.")] = 0.1,
    reading: groups.FirstReading,
    port: groups.Port,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    as_json: arg.Json = False,
) -> None:
    """Compare methods at several k by exact search, over seeds and with paired tests."""
    from eigentrim.planning import sweep as sweeping

    if as_csv and as_json:
        raise InputError("give one of --csv and --json")
    if train_queries is None and (train_query_ids or train_qrels):
        raise InputError("--train-query-ids and --train-qrels go with --train-queries")
    training = replace(labels, queries=train_queries, query_ids=train_query_ids, qrels=train_qrels)
    if train_qrels is None:
        training = replace(training, doc_field=None, grades=None, columns=None)
    started = time.monotonic()
    with output.progress_bars() as progress:
        found = sweeping.sweep(
            port.of(source),
            k,
            queries=labels.required(),
            method=method or (),
            train=training.required() if train_queries else None,
            seed=seed or sweeping.SEEDS,
            against=against,
            measure=measure,
            tail=tail,
            progress=progress,
            **vars(reading),
        )
    if as_json:
        output.print_json(found)
    elif as_csv:
        print(found.to_csv(), end="")
    else:
        _print(found)
        print(f"It took {time.monotonic() - started:,.1f} s, and nothing was written.")
        words = [
            "plan",
            source,
            *groups.flags(training if train_queries else labels, reading, port),
        ]
        output.print_next("To choose a size and a codec for a store", *words)


def _print(found: Sweep) -> None:
    sizes = list(dict.fromkeys(cell.k for cell in found.cells))
    names = dict.fromkeys(cell.method for cell in found.cells)
    measure = found.measure.replace("ndcg", "nDCG").replace("mrr", "MRR")
    print(
        f"{measure} x 100, for {found.queries:,} queries over {found.documents:,} documents. "
        f"Uncompressed, at {found.input_dim:,} dimensions: {100 * found.uncompressed:.2f}."
    )
    for at in range(0, len(sizes), 4):  # a wider table would be cut off
        some = sizes[at : at + 4]
        rows = ([name, *(_shown(found, found.cell(name, k)) for k in some)] for name in names)
        output.print_table(["method", *(f"k = {k}  " for k in some)], rows)
    print(
        f"▲ ▼: above or below {found.against}, at p < {_SIGNIFICANT} (two-sided paired t-test, "
        "not adjusted)."
    )
    if any(cell.sd is not None for cell in found.cells):
        print(f"±: the standard deviation over the seeds {', '.join(map(str, found.seeds))}.")
    if any(cell.by_seed and cell.method != "random" for cell in found.cells):
        count = found.training_queries
        source = f"80% of the {count:,} training queries" if count else "the other four of 5 folds"
        print(f"Methods that learn from queries learned from {source}.")
    for note in dict.fromkeys(f"{cell.method}: {cell.note}." for cell in found.cells if cell.note):
        print(note)


def _shown(found: Sweep, cell: Cell) -> str:
    if cell.score is None:
        return "none  "
    mark = " "
    if cell.p_against is not None and cell.p_against < _SIGNIFICANT:
        mark = "▲" if cell.score > (found.cell(found.against, cell.k).score or 0) else "▼"
    spread = "" if cell.sd is None else f"±{100 * cell.sd:.2f}"
    return f"{100 * cell.score:.2f}{spread} {mark}"
