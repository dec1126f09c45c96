"""`plan`, `fit` and `migrate`."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from eigentrim.cli import arguments as arg
from eigentrim.cli import groups, output, surveying


def plan(
    source: arg.Source,
    *,
    bytes_: arg.Bytes = None,
    keep: arg.Keep = None,
    labels: groups.Labels,
    report: Annotated[Path | None, Option(help="Write a self-contained HTML page.")] = None,
    store: Annotated[str | None, Option(help="faiss or qdrant; by default the source's.")] = None,
    codec: arg.Codec = None,
    fitting: groups.Method,
    reading: groups.FirstReading,
    port: groups.Port,
    as_json: arg.Json = False,
) -> None:
    """Choose the method, k and codec for a size or a quality; or rank a server's collections."""
    from eigentrim.planning import planner
    from eigentrim.report import write_report
    from eigentrim.report.wording import describe_choice, describe_estimate
    from eigentrim.stores.hosting import is_server

    if is_server(source):
        given = any((bytes_, keep, report, store, codec, groups.flags(labels, fitting, reading)))
        surveying.survey_server(source, port.of(source), given, as_json)
        return
    if report:
        arg.require_writable(report, b"<!doctype html>")
    with output.progress_bars() as progress:
        made = planner.plan(
            port.of(source),
            bytes=bytes_,
            keep=keep,
            queries=labels.read(),
            store=store,
            curve=report is not None,
            progress=progress,
            codec=codec,
            **vars(fitting),
            **vars(reading),
        )
    asked = {**made.asked, "codec": codec}
    words = [word for name, value in asked.items() if value for word in (f"--{name}", str(value))]
    words += groups.flags(labels, fitting, reading, port)
    words = ["migrate", source, _target_for(source, made.store), *words]
    command = output.command(*words)
    if report:
        write_report(made, report, command)
    if as_json:
        output.print_json({**made.model_dump(mode="json"), "command": command})
        return
    print(describe_choice(made))
    print(f"Why: {made.reason}")
    if made.verdict is None:
        output.print_sizes(made.before, made.after, made.count)
    print(describe_estimate(made))
    if made.verdict:
        surveying.print_verdict(made.verdict, made.measure != "agreement")
    if report:
        print(f"The charts are in {report}.")
    against = " all the same" if made.verdict and made.verdict.take != "eigentrim" else ""
    output.print_next(f"Nothing was migrated. To do it{against}", *words)


def _target_for(source: str, store: str | None = None) -> str:
    """A likely target, for a command that we suggest."""
    if store == "faiss" or not (store or arg.is_qdrant(source)):
        return "faiss:compressed"
    if arg.is_qdrant(source):
        return f"{source.rstrip('/')}_small"
    return "http://localhost:6333/collections/compressed"


def fit(
    source: arg.Source,
    k: Annotated[int, Option("--k", "-k", help="The dimensions to keep.")],
    out: Annotated[Path, Option("--output", "-o", help="Where to save the transform.")],
    labels: groups.Labels,
    fitting: groups.Tempering,
    reading: groups.FirstReading,
    port: groups.Port,
    as_json: arg.Json = False,
) -> None:
    """Fit a transform and save it, for migrate --transform."""
    from eigentrim.fitting.fit import fit as fit_transform
    from eigentrim.report.wording import describe_projection

    arg.require_writable(out, b'{"format": ')
    with output.progress_bars() as progress:
        transform = fit_transform(
            port.of(source),
            k,
            queries=labels.read(),
            progress=progress,
            **vars(fitting),
            **vars(reading),
        )
    transform.save(out)
    if as_json:
        output.print_json(transform.describe())
        return
    print(f"{describe_projection(transform.method, transform.input_dim, transform.k)}.")
    print(f"Why: {transform.fit.reason}")
    print(f"Fitted on {transform.fit.sample_size:,} vectors, and saved as {out}.")
    words = ("migrate", source, _target_for(source), "--transform", out)
    output.print_next("To compress with it", *words, *groups.flags(reading, port))


def migrate(
    source: arg.Source,
    target: arg.Target,
    *,
    k: Annotated[int | None, Option("--k", "-k", help="The dimensions to keep.")] = None,
    bytes_: arg.Bytes = None,
    keep: arg.Keep = None,
    transform: Annotated[Path | None, Option(help="A transform saved by fit.")] = None,
    codec: arg.Codec = None,
    labels: groups.Labels,
    fitting: groups.Tempering,
    reading: groups.FirstReading,
    m: Annotated[int | None, Option("--m", help="FAISS: product sub-quantisers.")] = None,
    nlist: Annotated[int | None, Option(help="FAISS: inverted lists.")] = None,
    nprobe: Annotated[int | None, Option(help="FAISS: lists probed by a search.")] = None,
    rescore: Annotated[
        bool, Option("--rescore", help="Qdrant: rerank from a float16 copy on disk.")
    ] = False,
    also: Annotated[
        list[str] | None, Option(help="Qdrant: a further named vector to compress; repeatable.")
    ] = None,
    mirror: Annotated[
        bool, Option("--mirror", help="Have drop-in clients write to both sides.")
    ] = False,
    reconcile: Annotated[bool, Option(help="Catch up with writes made during the copy.")] = True,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be done.")] = False,
    ray: arg.Ray = None,
    ports: groups.Ports,
    as_json: arg.Json = False,
) -> None:
    """Compress SOURCE into TARGET. Run it again to resume, or to catch up."""
    from eigentrim.collection import CompressedCollection

    sides, started = ports.sides(source, target), time.monotonic()
    options: dict[str, Any] = {
        "k": k, "bytes": bytes_, "keep": keep, "transform": transform, "codec": codec, "m": m,
        "nlist": nlist, "nprobe": nprobe, "rescore": rescore, "mirror": mirror, "ray": ray,
        "also": also, "queries": labels.read(), **vars(fitting), **vars(reading),
    }  # fmt: skip
    with output.progress_bars() as options["progress"]:
        if dry_run:
            preview = CompressedCollection.dry_run(*sides, **options)
        else:
            collection = CompressedCollection.migrate(*sides, reconcile=reconcile, **options)
    if dry_run:
        if as_json:
            output.print_json(preview)
        else:
            output.print_preview(preview, also or ())
            words = (word for word in sys.argv[1:] if word != "--dry-run")
            output.print_next("Nothing was written. To migrate", *words)
        return
    with collection:
        info = collection.info()
    if collection.pass_seconds and "mirrored" in info and not info["mirrored"]:
        info["pause_seconds"] = round(3 * collection.pass_seconds) + 2
    if as_json:
        output.print_json(info)
        return
    print(f"Compressed {source} into {target} in {time.monotonic() - started:,.1f} s.")
    output.print_collection(info)
    if "pause_seconds" in info:
        print(f"For a cut-over, pause the writers for about {info['pause_seconds']:,} s.")
    again = [*groups.flags(labels, ports), *groups.flags(replace(reading, metric=None))]
    output.print_next(
        "The source is untouched. To check the result", "verify", source, target, *again
    )
