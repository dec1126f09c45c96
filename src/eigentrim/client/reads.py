"""Rewriting each kind of read, and its reply."""

from collections.abc import Callable, Sequence
from typing import Any

from qdrant_client import models

from eigentrim.client.arguments import Arguments
from eigentrim.client.queries import QueryRewriter, Rewritten
from eigentrim.client.vectors import restore, selection
from eigentrim.errors import UntranslatableError
from eigentrim.scores import ScoreScale

Send = Callable[[Arguments], Any]

_STAGE_NAMES = {"query_filter": "filter", "search_params": "params"}
_CALL_NAMES = {stage: call for call, stage in _STAGE_NAMES.items()}


def read(name: str, arguments: Arguments, rewriter: QueryRewriter, send: Send) -> Any:
    if "with_vectors" in arguments:
        arguments = {
            **arguments,
            "with_vectors": selection(rewriter.layout, arguments["with_vectors"]),
        }
    return _READERS[name](arguments, rewriter, send)


def selects_by_name(arguments: Arguments) -> bool:
    """A stale name in a list of vectors to return may go unnoticed."""
    lists = (
        arguments.get("with_vectors"),
        getattr(arguments.get("with_lookup"), "with_vectors", None),
    )
    requests = arguments.get("requests", ())
    return any(isinstance(names, list) for names in (*lists, *(r.with_vector for r in requests)))


def _rewritten(fields: Arguments, rewriter: QueryRewriter, per_hit: int = 1) -> Rewritten:
    if fields.get("with_prefetch_scores") and rewriter.layout and not rewriter.options.native:
        raise UntranslatableError(
            'with_prefetch_scores needs the client wrapped with scores="native"'
        )
    wanted = ((fields.get("limit") or 10) + (fields.get("offset") or 0)) * per_hit
    return rewriter.rewrite({_STAGE_NAMES.get(k, k): v for k, v in fields.items()}, wanted)


def _as_call(rewritten: Rewritten) -> Arguments:
    return {_CALL_NAMES.get(name, name): value for name, value in rewritten.stage.items()}


def _finish(points: Sequence[Any], scale: ScoreScale | None, rewriter: QueryRewriter) -> None:
    restore(rewriter.layout, points)
    rescale(points, scale)


def rescale(scored: Sequence[Any], scale: ScoreScale | None) -> None:
    if scale is not None:
        for one in scored:  # assigning would run pydantic's checks
            one.__dict__["score"] = scale.one_to_original(one.score)


def _query(arguments: Arguments, rewriter: QueryRewriter, send: Send) -> Any:
    rewritten = _rewritten(arguments, rewriter)
    reply = send(_as_call(rewritten))
    _finish(reply.points, rewritten.scale, rewriter)
    return reply


def _query_batch(arguments: Arguments, rewriter: QueryRewriter, send: Send) -> Any:
    rewritten = [
        _rewritten({**vars(r), "with_vector": selection(rewriter.layout, r.with_vector)}, rewriter)
        for r in arguments["requests"]
    ]
    requests = [models.QueryRequest.model_construct(**one.stage) for one in rewritten]
    if rewriter.layout and getattr(mode := arguments.get("on_error"), "value", mode) not in (
        None,
        "fail_batch",
    ):
        raise UntranslatableError("on_error would hide the failure that shows a stale transform")
    replies = send({**arguments, "requests": requests})
    for reply, one in zip(replies, rewritten, strict=True):
        _finish(reply.points, one.scale, rewriter)
    return replies


def _query_groups(arguments: Arguments, rewriter: QueryRewriter, send: Send) -> Any:
    rewritten = _rewritten(arguments, rewriter, arguments.get("group_size") or 3)
    call, lookup, other = _as_call(rewritten), arguments.get("with_lookup"), None
    if isinstance(lookup, models.WithLookup) and lookup.with_vectors:
        other = rewriter.layout_of(lookup.collection)
        names = selection(other, lookup.with_vectors)
        call["with_lookup"] = lookup.model_copy(update={"with_vectors": names})
    reply = send(call)
    _finish([hit for group in reply.groups for hit in group.hits], rewritten.scale, rewriter)
    restore(other, [group.lookup for group in reply.groups if group.lookup])
    return reply


def _records(arguments: Arguments, rewriter: QueryRewriter, send: Send) -> Any:
    reply = send(arguments)
    restore(rewriter.layout, reply[0] if isinstance(reply, tuple) else reply)
    return reply


def _matrix(arguments: Arguments, rewriter: QueryRewriter, send: Send) -> Any:
    layout = rewriter.layout
    if layout is None or (arguments.get("using") or "") != layout.vector:
        return send(arguments)
    reply = send({**arguments, "using": layout.stored})
    if not rewriter.options.native:
        scale = layout.transform.point_scale
        if hasattr(reply, "pairs"):
            rescale(reply.pairs, scale)
        else:
            reply.scores = list(map(scale.one_to_original, reply.scores))
    return reply


def _as_it_is(arguments: Arguments, rewriter: QueryRewriter, send: Send) -> Any:
    return send(arguments)


_READERS: dict[str, Callable[[Arguments, QueryRewriter, Send], Any]] = {
    "count": _as_it_is,
    "facet": _as_it_is,
    "query_batch_points": _query_batch,
    "query_points": _query,
    "query_points_groups": _query_groups,
    "retrieve": _records,
    "scroll": _records,
    "search_matrix_offsets": _matrix,
    "search_matrix_pairs": _matrix,
}
