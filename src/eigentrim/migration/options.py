"""The options of a migration, and turning them into a job."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eigentrim.progress import Progress, silent
from eigentrim.stores.binding import bound
from eigentrim.stores.locations import Reading, open_destination, open_source, paired
from eigentrim.transform import Transform

if TYPE_CHECKING:
    from eigentrim.migration.job import Job
    from eigentrim.planning.plan import Plan


class SourceOptions(Reading, total=False):
    grpc_port: int | None
    ray: str | None
    progress: Progress


class MigrateOptions(SourceOptions, total=False):
    k: int | None
    bytes: int | None
    keep: float | None
    transform: "Transform | Plan | str | Path | None"
    queries: Any
    method: str
    codec: str | None
    gamma: float | None
    tail: float
    seed: int
    m: int | None
    nlist: int | None
    nprobe: int | None
    rescore: bool
    mirror: bool


@contextmanager
def job_for(source: Any, target: Any, options: MigrateOptions) -> "Iterator[Job]":
    """The source is closed on leaving; the destination only on failure: its target lives on."""
    # Fitting code loads here, so that a process that only searches never pays for it.
    from eigentrim.fitting.request import Request
    from eigentrim.migration.job import Job
    from eigentrim.migration.pair import executor_for
    from eigentrim.planning.plan import Plan

    rest: dict[str, Any] = dict(options)
    source, target = paired(source, target, rest.pop("grpc_port", None))
    reading = {name: rest.pop(name) for name in Reading.__optional_keys__ if name in rest}
    queries, given = rest.pop("queries", None), rest.pop("transform", None)
    mirror, ray, progress = (
        rest.pop("mirror", False),
        rest.pop("ray", None),
        rest.pop("progress", silent),
    )
    if isinstance(given, str | Path):
        given = Transform.load(given)
    transform = given.transform if isinstance(given, Plan) else given
    into = "faiss" if isinstance(target, str) and target.startswith("faiss:") else "qdrant"
    with closing(open_source(source, into=into, **reading)) as opened:
        queries = bound(queries, opened)
        request = Request.of(queries, transform=transform and transform.fingerprint, **rest)
        destination = open_destination(target)
        try:
            yield Job(
                opened,
                destination,
                request,
                queries,
                given,
                mirror,
                executor_for(opened, ray),
                progress,
            )
        except BaseException:
            destination.close()
            raise
