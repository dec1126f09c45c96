"""`plan`, `fit` and `migrate`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from eigentrim.cli import arguments as arg
from eigentrim.cli import groups, output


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
    """Choose the method, k and codec for a size or a quality."""
    from eigentrim.planning import planner
    from eigentrim.report import describe_estimate, write_report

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
    target = "faiss:compressed" if made.store == "faiss" else f"{source}_small"
    if made.store == "qdrant" and not source.startswith(("http", "qdrant:")):
        target = "http://localhost:6333/collections/compressed"
    asked = {**made.asked, "codec": codec}
    words = [word for name, value in asked.items() if value for word in (f"--{name}", str(value))]
    words += groups.flags(labels, fitting, reading, port)
    command = shlex.join(["eigentrim", "migrate", source, target, *words])
    if report:
        write_report(made, report, command)
    if as_json:
        output.print_json({**made.model_dump(mode="json"), "command": command})
        return
    print(f"{made.method}, {made.input_dim} -> {made.k} dimensions, as {made.codec.name}.")
    print(f"Why: {made.reason}")
    output.print_sizes(made.before, made.after, made.count)
    print(f"{describe_estimate(made)}\n\n{command}")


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
    output.print_fields(transform.describe(), as_json)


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

    sides = ports.sides(source, target)
    options: dict[str, Any] = {
        "k": k, "bytes": bytes_, "keep": keep, "transform": transform, "codec": codec, "m": m,
        "nlist": nlist, "nprobe": nprobe, "rescore": rescore, "mirror": mirror, "ray": ray,
        "queries": labels.read(), **vars(fitting), **vars(reading),
    }  # fmt: skip
    with output.progress_bars() as options["progress"]:
        if dry_run:
            preview = CompressedCollection.dry_run(*sides, **options)
        else:
            collection = CompressedCollection.migrate(*sides, reconcile=reconcile, **options)
    if not dry_run:
        with collection:
            fields = collection.info()
        if collection.pass_seconds and "mirrored" in fields and not fields["mirrored"]:
            fields["pause_seconds"] = round(3 * collection.pass_seconds) + 2
        output.print_fields(fields, as_json)
    elif as_json:
        output.print_json(preview)
    else:
        print(f"Would {'continue' if preview.resumes else 'create'}: {'; '.join(preview.creates)}.")
        sizes = f"{preview.input_dim} -> {preview.k} dimensions"
        print(f"{preview.count:,} vectors, {sizes}, as {preview.codec.name}.")
        print(f"Method: {preview.reason}")
        output.print_sizes(preview.before, preview.after, preview.count)
        print(
            f"Estimated time: about {preview.seconds:,.0f} s, before indexing. Nothing was written."
        )
