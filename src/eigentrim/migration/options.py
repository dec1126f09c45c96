"""The options of a migration, and turning them into a job."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eigentrim.errors import InputError, some
from eigentrim.progress import Progress, silent
from eigentrim.stores.binding import bound
from eigentrim.stores.locations import Reading, open_destination, open_source, paired
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.reopening import reopen_source
from eigentrim.stores.state import Origin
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
    transform: Transform | Plan | str | Path | None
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
    also: Sequence[str] | Mapping[str, Transform | Plan | str | Path | None] | None
    """Further named vectors to compress: with the same options and no queries, or as given."""


@contextmanager
def job_for(source: Any, target: Any, options: MigrateOptions) -> Iterator[Job]:
    """The source is closed on leaving; the destination only on failure: its target lives on."""
    # Fitting code loads here, so that a process that only searches never pays for it.
    from eigentrim.fitting.request import Request
    from eigentrim.migration.job import Job
    from eigentrim.migration.pair import executor_for
    from eigentrim.planning.plan import Plan

    rest: dict[str, Any] = dict(options)
    source, target = paired(source, target, rest.pop("grpc_port", None))
    reading = {name: rest.pop(name) for name in Reading.__optional_keys__ if name in rest}
    queries, given, also = (rest.pop(name, None) for name in ("queries", "transform", "also"))
    mirror, ray, progress = (
        rest.pop("mirror", False),
        rest.pop("ray", None),
        rest.pop("progress", silent),
    )
    given = _loaded(given)
    destination = open_destination(target)
    reading["into"] = destination.codecs.store
    reading["fitted"] = given and (given.transform if isinstance(given, Plan) else given).metric

    def origin() -> Origin | None:
        begun = destination.open()
        return None if begun is None else begun.state.origin

    def job(opened: Source, queries: Any, given: Any, asked: dict[str, Any]) -> Job:
        transform = given.transform if isinstance(given, Plan) else given
        queries = bound(queries, opened)
        request = Request.of(queries, transform=transform and transform.fingerprint, **asked)
        executor = executor_for(opened, ray)
        return Job(opened, destination, request, queries, given, mirror, executor, progress)

    with ExitStack() as sources:
        try:
            opened = sources.enter_context(closing(reopen_source(source, origin, **reading)))
            first, further = job(opened, queries, given, rest), []
            for name, own in _further(also, opened, given is not None).items():
                other = sources.enter_context(
                    closing(open_source(source, vector=name, originals=reading.get("originals")))
                )
                further.append(job(other, None, _loaded(own), rest if own is None else {}))
            yield replace(first, also=tuple(further))
        except BaseException:
            destination.close()
            raise


def _loaded(given: Any) -> Any:
    return Transform.load(given) if isinstance(given, str | Path) else given


def _further(also: Any, source: Source, given: bool) -> dict[str, Any]:
    """By name, each further vector's own plan or transform, or None where it is to be fitted."""
    names = [also] if isinstance(also, str) else also or ()
    further = dict(names) if isinstance(names, Mapping) else dict.fromkeys(names)
    if unknown := [name for name in further if name not in source.other_vectors]:
        raise InputError(
            f"--also takes the source's other named vectors, and {some(unknown)} is not one; "
            f"it has {some(source.other_vectors) or 'none'}"
        )
    if given and None in further.values():
        raise InputError(
            "a transform fits one vector; give --k, --bytes or --keep for all of them or, in "
            "Python, also={name: its plan or transform}"
        )
    return further
