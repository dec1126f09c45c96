"""Progress bars on stderr; tables and JSON on stdout."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from eigentrim.progress import Progress

if TYPE_CHECKING:
    from eigentrim.evaluation.quality import Evaluation
    from eigentrim.migration.verifying import Verification
    from eigentrim.stores.codecs import Footprint


@contextmanager
def progress_bars() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    console, stages = Console(stderr=True), dict[str, Any]()
    columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
    shown = console.is_terminal
    with progress.Progress(*columns, console=console, transient=True, disable=not shown) as bars:

        def update(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                for finished in stages.values():
                    bars.update(finished, visible=False)
                stages[stage] = bars.add_task(stage, total=total or None)
            bars.update(stages[stage], completed=done, visible=True)

        yield update


def print_json(report: Any) -> None:
    from pydantic_core import to_json

    print(to_json(report, indent=2, inf_nan_mode="null").decode())


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(name, justify="right" if at else "left") for at, name in enumerate(header)]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def print_fields(fields: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(fields)
        return
    for name, value in fields.items():
        if isinstance(value, dict):
            value = ", ".join(f"{key} {member:,.0f}" for key, member in value.items() if member)
        print(f"{name:<18}{value:.4f}" if isinstance(value, float) else f"{name:<18}{value}")


def print_sizes(before: "Footprint", after: "Footprint", count: int) -> None:
    from rich.filesize import decimal

    print_table(
        ("without payloads", "code a vector", "RAM", "disk"),
        (
            (
                name,
                f"{size.code:,.0f} bytes",
                *(decimal(int(count * each) + size.fixed) for each in (size.ram, size.disk)),
            )
            for name, size in (("before", before), ("after", after))
        ),
    )


def print_evaluation(evaluation: "Evaluation") -> None:
    def cell(value: float | None) -> str:
        return "" if value is None else f"{value:.4f}"

    if evaluation.metrics:
        print_table(
            (
                f"{evaluation.labelled_queries:,} queries",
                "compressed",
                "uncompressed",
                "p (paired t)",
            ),
            (
                (name, cell(measure.compressed), cell(measure.uncompressed), cell(measure.p_value))
                for name, measure in evaluation.metrics.items()
            ),
        )
    if evaluation.agreement is not None:
        print(
            f"Neighbour agreement: {evaluation.agreement:.3f} of the original top ten is found, "
            f"over {evaluation.queries:,} queries. Agreement is not relevance."
        )


def print_verification(verification: "Verification") -> None:
    if quality := verification.quality:
        print_evaluation(quality.evaluation)
        if quality.filtered_agreement is not None:
            print(f"Under the filter {quality.filter}: {quality.filtered_agreement:.3f}.")
    for failure in verification.failures:
        print(f"FAILED: {failure}")
    if verification.ok:
        print(f"Verified: all {verification.points:,} points and the settings match.")
