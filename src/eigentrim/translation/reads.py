"""Rewriting each kind of read, and its reply."""

from collections.abc import Callable
from typing import Any

from eigentrim.errors import UntranslatableError
from eigentrim.scores import ScoreScale
from eigentrim.stores.qdrant.failures import StaleLayout
from eigentrim.stores.qdrant.layout import VECTOR_PREFIX, Layout
from eigentrim.translation.dialect import Dialect, Node, listed
from eigentrim.translation.operations import Carries
from eigentrim.translation.queries import QueryRewriter, Rewritten, number
from eigentrim.translation.upstream import Reply

Send = Callable[[Node], Reply]


def selects_by_name(dialect: Dialect, body: Node) -> bool:
    """A stale name in a list of vectors to return may go unnoticed."""
    selecting = (body, dialect.get(body, "with_lookup"), *listed(dialect.get(body, "searches")))
    return any(dialect.names(dialect.get(node, "with_vector")) for node in selecting)


def _selecting(dialect: Dialect, node: Node, layout: Layout | None) -> Node:
    selector = dialect.get(node, "with_vector")
    if layout is None or not (names := dialect.names(selector)):
        return node
    stored = [ours.names[-1] if (ours := layout.of(name)) else name for name in names]
    return dialect.put(node, with_vector=dialect.selector(stored, selector))


def _stage(body: Node, rewriter: QueryRewriter, per_hit: int = 1) -> Rewritten:
    dialect, layout = rewriter.dialect, rewriter.layout
    if layout and dialect.get(body, "with_prefetch_scores") and not rewriter.options.native:
        raise UntranslatableError('with_prefetch_scores needs scores="native"')
    return rewriter.rewrite(_selecting(dialect, body, layout), per_hit=per_hit)


def _points(dialect: Dialect, result: Node) -> list[Node]:
    """Each front, and each age of the API, wraps a list of points in its own way."""
    if isinstance(result, tuple):
        result = result[0]
    if isinstance(result, list) or dialect.get(result, "id") is not None:
        return listed(result)
    return listed(dialect.get(result, "points") or dialect.get(result, "result"))


def _finish(
    reply: Reply,
    points: Callable[[Node], list[Node]],
    scale: ScoreScale | None,
    with_vectors: bool,
    dialect: Dialect,
    layout: Layout | None,
) -> None:
    """A reply that needs nothing is not even parsed."""
    if scale is None and not with_vectors:
        return
    found = points(reply.result)
    if with_vectors:
        _restore(dialect, layout, found)
    if scale is not None:
        _rescale(dialect, found, scale)
    reply.edited = reply.edited or layout is not None


def _rescale(dialect: Dialect, scored: list[Node], scale: ScoreScale) -> None:
    get, assign, original = dialect.get, dialect.assign, scale.one_to_original
    for one in scored:
        if (score := get(one, "score")) is not None:  # JSON has null for NaN
            assign(one, "score", original(score))


def _restore(dialect: Dialect, layout: Layout | None, points: list[Node]) -> None:
    """Give a reply's points the vector names and sizes that the application knows."""
    held = [dialect.get(point, "vector") for point in points]
    named = [dialect.named(vectors) for vectors in held]
    ours = {name for one in layout.all for name in one.names} if layout else set()
    if any(name.startswith(VECTOR_PREFIX) for vectors in named for name in vectors.keys() - ours):
        raise StaleLayout("the reply holds vectors of another transform")
    for one in layout.all if layout else ():
        if holding := [vectors for vectors in named if one.names[-1] in vectors]:
            stored = [vectors[one.names[-1]] for vectors in holding]
            rows = one.read_back(dialect.matrix(stored, False))
            for vectors, vector in zip(holding, dialect.vectors(rows, stored[0]), strict=True):
                vectors[one.vector] = vector
    for point, vectors, like in zip(points, named, held, strict=True):
        if not ours.isdisjoint(vectors):
            kept = {name: vector for name, vector in vectors.items() if name not in ours}
            dialect.assign(point, "vector", dialect.from_named(kept, like))


def _wants_vectors(dialect: Dialect, node: Node) -> bool:
    return dialect.selects_any(dialect.get(node, "with_vector"))


def _query(body: Node, rewriter: QueryRewriter, send: Send) -> Reply:
    dialect, rewritten = rewriter.dialect, _stage(body, rewriter)
    reply, vectors = send(rewritten.stage), _wants_vectors(dialect, body)
    _finish(
        reply, lambda r: _points(dialect, r), rewritten.scale, vectors, dialect, rewriter.layout
    )
    return reply


def _queries(body: Node, rewriter: QueryRewriter, send: Send) -> Reply:
    dialect, layout = rewriter.dialect, rewriter.layout
    if layout and dialect.word(body, "on_error") not in (None, "failbatch"):
        raise UntranslatableError("on_error would hide the failure that shows a stale transform")
    searches = listed(dialect.get(body, "searches"))
    rewritten = [_stage(search, rewriter) for search in searches]
    if any(one.stage is not search for one, search in zip(rewritten, searches, strict=True)):
        body = dialect.put(body, searches=[one.stage for one in rewritten])
    reply = send(body)
    for at, one in enumerate(rewritten):

        def points(result: Node, at: int = at) -> list[Node]:
            return _points(dialect, result[at])

        _finish(reply, points, one.scale, _wants_vectors(dialect, one.stage), dialect, layout)
    return reply


def _groups(body: Node, rewriter: QueryRewriter, send: Send) -> Reply:
    dialect = rewriter.dialect
    rewritten = _stage(body, rewriter, number(dialect, body, "group_size") or 3)
    stage, lookup, other = rewritten.stage, dialect.get(body, "with_lookup"), None
    there = dialect.get(lookup, "collection")
    if looks_up := isinstance(there, str) and _wants_vectors(dialect, lookup):
        other = rewriter.view.layout(there)
        if (selecting := _selecting(dialect, lookup, other)) is not lookup:
            stage = dialect.put(stage, with_lookup=selecting)

    def members(name: str) -> Callable[[Node], list[Node]]:
        return lambda result: [
            point
            for group in listed(dialect.get(result, "groups"))
            for point in listed(dialect.get(group, name))
        ]

    reply, vectors = send(stage), _wants_vectors(dialect, body)
    _finish(reply, members("hits"), rewritten.scale, vectors, dialect, rewriter.layout)
    _finish(reply, members("lookup"), None, looks_up, dialect, other)
    return reply


def _records(body: Node, rewriter: QueryRewriter, send: Send) -> Reply:
    dialect, layout = rewriter.dialect, rewriter.layout
    reply, vectors = send(_selecting(dialect, body, layout)), _wants_vectors(dialect, body)
    _finish(reply, lambda result: _points(dialect, result), None, vectors, dialect, layout)
    return reply


def _matrix(body: Node, rewriter: QueryRewriter, send: Send) -> Reply:
    dialect = rewriter.dialect
    ours = rewriter.layout and rewriter.layout.of(dialect.get(body, "using") or "")
    if ours is None:
        return send(body)
    reply = send(dialect.put(body, using=ours.stored))
    if not rewriter.options.native:
        result, scale, reply.edited = reply.result, ours.transform.point_scale, True
        _rescale(dialect, listed(dialect.get(result, "pairs")), scale)
        if scores := dialect.get(result, "scores"):
            dialect.assign(result, "scores", list(map(scale.one_to_original, scores)))
    return reply


def _as_it_is(body: Node, rewriter: QueryRewriter, send: Send) -> Reply:
    return send(body)


READERS: dict[Carries, Callable[[Any, QueryRewriter, Send], Reply]] = {
    "": _as_it_is,
    "query": _query,
    "queries": _queries,
    "groups": _groups,
    "records": _records,
    "matrix": _matrix,
}
