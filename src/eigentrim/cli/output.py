"""Progress bars on stderr; tables and JSON on stdout."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from eigentrim.progress import Progress

if TYPE_CHECKING:
    from eigentrim.evaluation.quality import Evaluation
    from eigentrim.migration.preview import Preview
    from eigentrim.migration.verifying import Verification
    from eigentrim.stores.codecs import Footprint

_UNBOUNDED = 10_000
_PHASES = {
    "copying": "unfinished; run migrate again",
    "ready": "ready",
    "switching": "in the middle of a cut-over; run cutover again",
    "live": "live, behind its alias",
}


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

    columns = [
        Column(name, justify="right" if at else "left", overflow="fold")
        for at, name in enumerate(header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:  # a file or a pipe has no edge, and is searched by the line
        console.width = _UNBOUNDED
    console.print(table)


def print_next(purpose: str, *words: object) -> None:
    print(f"\n{purpose}:\n  {command(*words)}")


def command(*words: object) -> str:
    return shlex.join(["eigentrim", *map(str, words)])


def print_collection(info: dict[str, Any]) -> None:
    """What `CompressedCollection.info` holds, for a person."""
    from rich.filesize import decimal

    from eigentrim.report.wording import describe_codec, describe_projection

    count, size, full = info["count"], info["footprint"], 4 * info["input_dim"]
    ram, disk = (decimal(int(count * size[part]) + size["fixed"]) for part in ("ram", "disk"))
    codec = describe_codec(info["codec"], info.get("nlist"), info.get("nprobe"))
    rescored = "; the best hits are rescored" if info.get("rescore") else ""
    code = info["bytes_per_vector"]
    saved = f": {full / code:,.1f} times smaller" if code < full else ""
    lines = {
        "points": f"{count:,}, compared by {info['metric']}",
        "method": describe_projection(info["method"], info["input_dim"], info["k"]),
        "why": info["reason"],
        "revision": info["revision"],
        "stored as": codec + rescored,
        "a vector": f"{code:,} bytes, against {full:,} at full size as float32{saved}",
        "in all": f"{ram} of RAM and {disk} of disk, without payloads",
        "folder": "folder_bytes" in info and f"{decimal(info['folder_bytes'])}, with payloads",
        "index file": info.get("index_file"),
        "vector name": info.get("stored_vector"),
        "also": "; ".join(f"{name}: {how}" for name, how in info.get("also", {}).items()),
        "state": _PHASES.get(info["phase"], info["phase"])
        + "; mirrored" * bool(info.get("mirrored")),
    }
    for name, value in lines.items():
        if value:
            print(f"  {name:<13}{value}")


def print_sizes(before: Footprint, after: Footprint, count: int) -> None:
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


def print_preview(preview: Preview, also: Sequence[str]) -> None:
    from rich.filesize import decimal

    from eigentrim.report.wording import describe_codec, describe_projection

    codec = describe_codec(preview.codec.name, preview.codec.nlist, preview.codec.nprobe)
    projection = describe_projection(preview.method, preview.input_dim, preview.k)
    print(f"Would {'continue' if preview.resumes else 'create'}: {'; '.join(preview.creates)}.")
    print(f"{preview.count:,} vectors. {projection}, stored as {codec}.")
    print(f"Why: {preview.reason}")
    print_sizes(preview.before, preview.after, preview.count)
    if preview.bills:
        before, after = (
            f"{decimal(b.ram)} of RAM and {decimal(b.disk)} of disk" for b in preview.bills
        )
        rest = f", before what {' and '.join(map(repr, also))} would save" if also else ""
        print(f"With payloads and indexes, as the server counts: from {before}, to {after}{rest}.")
    print(f"It would take about {max(1, preview.seconds):,.0f} s, before indexing.")


def print_evaluation(evaluation: Evaluation) -> None:
    def cell(value: float | None) -> str:
        return "" if value is None else "<0.0001" if 0 < value < 1e-4 else f"{value:.4f}"

    if evaluation.metrics:
        paired = any(m.uncompressed is not None for m in evaluation.metrics.values())
        header = (
            f"{evaluation.labelled_queries:,} queries",
            "compressed",
            "uncompressed",
            "p (paired t)",
        )
        rows = (
            (
                name.replace("ndcg", "nDCG").replace("mrr", "MRR"),
                *map(cell, (m.compressed, m.uncompressed, m.p_value)),
            )
            for name, m in evaluation.metrics.items()
        )
        print_table(header[: 4 if paired else 2], (row[: 4 if paired else 2] for row in rows))
    if evaluation.agreement is not None:
        print(
            f"Neighbour agreement: {evaluation.agreement:.3f} of the original top ten is found, "
            f"over {evaluation.queries:,} queries. Agreement is not relevance."
        )


def print_verification(verification: Verification) -> None:
    if quality := verification.quality:
        print_evaluation(quality.evaluation)
        if quality.filtered_agreement is not None:
            print(f"Under the filter {quality.filter}: {quality.filtered_agreement:.3f}.")
        if tenant := quality.worst_tenant:
            print(
                f"Worst tenant, {tenant.filter}: {tenant.agreement:.3f} (floor {tenant.floor:g})."
            )
        if quality.left_out:
            print(f"Left out {quality.left_out:,} queries that the transform learned from.")
        what = "nDCG@10" if quality.measure == "ndcg@10" else "top ten"
        kept = f"The target keeps {quality.kept:.3f} of the source's {what}"
        if quality.kept >= quality.floor:  # otherwise a failure says it
            print(f"{kept}; the floor is {quality.floor:g}.")
    for failure in verification.failures:
        print(f"FAILED: {failure}")
    if verification.ok:
        print(f"Verified: all {verification.points:,} points and the settings match.")
