"""Offering the dense queries of a request, which the server has answered, to a recorder."""

from contextlib import suppress
from functools import partial

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.recording import Asked, Recorder
from eigentrim.translation import inputs
from eigentrim.translation.dialect import Dialect, Node, listed


def record(recorder: Recorder, dialect: Dialect, collection: str, body: Node) -> None:
    for search in listed(dialect.get(body, "searches")) or [body]:
        _record_stage(recorder, dialect, collection, search, [])


def _record_stage(
    recorder: Recorder, dialect: Dialect, collection: str, stage: Node, outer: list[Node]
) -> None:
    """Qdrant applies a stage's filter to its prefetches too. One that reranks is no search."""
    filters = outer + listed(dialect.get(stage, "filter"))
    if prefetches := listed(dialect.get(stage, "prefetch")):
        for prefetch in prefetches:
            _record_stage(recorder, dialect, collection, prefetch, filters)
        return
    given = dialect.get(stage, "query")
    if (kind := inputs.query_kind(dialect, given)) == "nearest_with_mmr":
        given, kind = dialect.get(given, kind), "nearest"
    if kind == "nearest":
        given = dialect.get(given, kind)
    if kind in ("nearest", inputs.BARE) and given is not None and dialect.is_dense(given):
        with suppress(InputError):
            query = partial(_described, dialect, stage, given, filters)
            recorder.offer(collection, dialect.get(stage, "using") or "", query)


def _described(
    dialect: Dialect, stage: Node, given: Node, filters: list[Node]
) -> tuple[Floats, Asked]:
    plain = [dialect.as_json(where) for where in filters]
    where = {"must": plain} if len(plain) > 1 else next(iter(plain), None)
    limit = (dialect.get(stage, "limit") or 10) + (dialect.get(stage, "offset") or 0)
    params = dialect.get(stage, "params")
    asked = Asked(int(limit), where, None if params is None else dialect.as_json(params))
    return dialect.matrix([given], True)[0], asked
