"""The options of a migration, and turning them into a job."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from eigentrim.labels import as_queries
from eigentrim.progress import Progress, silent
from eigentrim.stores.locations import open_place, open_source, paired
from eigentrim.transform import Transform

if TYPE_CHECKING:
    from eigentrim.migration.migrating import Job
    from eigentrim.planning.plan import Plan


class SourceOptions(TypedDict, total=False):
    ids: Any
    """For a file or an array: a list of ids, or a file with one a line."""
    vector: str | None
    """A Qdrant collection's named vector, or a Parquet file's column."""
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
    metric: str | None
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
    """The source is closed on leaving; the place only on failure, since its target lives on."""
    # Fitting code loads here, so that a process that only searches never pays for it.
    from eigentrim.migration.migrating import Job
    from eigentrim.migration.pair import executor_for
    from eigentrim.planning.plan import Plan
    from eigentrim.planning.request import Request

    rest: dict[str, Any] = dict(options)
    source, target = paired(source, target, rest.pop("grpc_port", None))
    reading = {name: rest.pop(name, None) for name in ("ids", "vector", "metric")}
    queries, given = as_queries(rest.pop("queries", None)), rest.pop("transform", None)
    mirror, ray, progress = (
        rest.pop("mirror", False),
        rest.pop("ray", None),
        rest.pop("progress", silent),
    )
    if isinstance(given, str | Path):
        given = Transform.load(given)
    transform = given.transform if isinstance(given, Plan) else given
    request = Request.of(queries, transform=transform and transform.fingerprint, **rest)
    with closing(open_source(source, **reading)) as opened:
        place = open_place(target)
        try:
            yield Job(
                opened, place, request, queries, given, mirror, executor_for(opened, ray), progress
            )
        except BaseException:
            place.close()
            raise
