"""Rewriting the vectors in a write, and listing the points that it names."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.ids import PointId
from eigentrim.stores.qdrant.layout import Layout
from eigentrim.translation.dialect import Dialect, Node, listed
from eigentrim.translation.noting import Written
from eigentrim.translation.operations import OPERATIONS, Carries

Replace = Callable[[Floats, list[Any]], dict[str, Floats]]
"""From the points' vectors and ids, the named vectors to write in their place."""


class VectorRewriter(NamedTuple):
    """Replaces the vector called `name` wherever a write carries it."""

    dialect: Dialect
    name: str
    replace: Replace
    renamed: list[str]

    def rewrite(self, carries: Carries, body: Node) -> Node:
        dialect = self.dialect
        if carries == "batch" and (operations := dialect.get(body, "operations")):
            return dialect.put(body, operations=list(map(self._operation, listed(operations))))
        if carries == "names" and (names := dialect.names(given := dialect.get(body, "vector"))):
            names = [new for old in names for new in (self.renamed if old == self.name else [old])]
            return dialect.put(body, vector=dialect.selector(names, given))
        if carries == "points" and (batch := dialect.get(body, "batch")):
            return dialect.put(body, batch=self._columns(batch))
        if carries == "points" and (points := dialect.get(body, "points")):
            return dialect.put(body, points=self._rows(listed(points)))
        return body

    def _operation(self, operation: Node) -> Node:
        changes = {
            name: self.rewrite(OPERATIONS[name].carries, body)
            for name, body in self.dialect.members(operation).items()
            if name in ("upsert", "update_vectors", "delete_vectors")
        }
        return self.dialect.put(operation, **changes) if changes else operation

    def _columns(self, batch: Node) -> Node:
        dialect = self.dialect
        vectors, ids = dialect.named(dialect.get(batch, "vector")), dialect.get(batch, "ids")
        if given := listed(vectors.pop(self.name, None)):
            if len(given) != len(listed(ids)):
                raise InputError(f"there are {len(listed(ids)):,} ids for {len(given):,} vectors")
            for name, rows in self.replace(dialect.matrix(given, False), listed(ids)).items():
                vectors[name] = dialect.vectors(rows, given[0])
        return dialect.put(batch, vector=dialect.from_named(vectors, None))

    def _rows(self, points: list[Node]) -> list[Node]:
        dialect, points = self.dialect, list(points)
        held = [dialect.get(point, "vector") for point in points]
        named = [dialect.named(vectors) for vectors in held]
        if not (rows := [row for row, vectors in enumerate(named) if self.name in vectors]):
            return points
        given = [named[row].pop(self.name) for row in rows]
        ids = [dialect.point_id(dialect.get(points[row], "id")) for row in rows]
        for name, matrix in self.replace(dialect.matrix(given, False), ids).items():
            for row, vector in zip(rows, dialect.vectors(matrix, given[0]), strict=True):
                named[row][name] = vector
        for row in rows:
            points[row] = dialect.put(points[row], vector=dialect.from_named(named[row], held[row]))
        return points


def compressed(
    dialect: Dialect, carries: Carries, body: Node, layout: Layout, written: Written
) -> Node:
    """The vectors that it replaces are added to `written`."""

    def stored(one: Layout, vectors: Floats, ids: list[Any]) -> dict[str, Floats]:
        written.append((one, vectors))
        return one.stored_vectors(vectors, ids)

    for one in layout.all:
        rewriter = VectorRewriter(dialect, one.vector, partial(stored, one), one.names)
        body = rewriter.rewrite(carries, body)
    return body


def named_ids(dialect: Dialect, body: Node) -> list[PointId]:
    """The points of a single write that lists them; none if it has a filter, or is a batch."""
    held: Any = body
    while held is not None and not isinstance(held, list):
        inner = (dialect.get(held, name) for name in ("batch", "points", "points_selector", "ids"))
        held = next((member for member in inner if member is not None), None)
    ids = (
        dialect.point_id(dialect.get(one, "id") if dialect.get(one, "id") is not None else one)
        for one in held or ()
    )
    return [point_id for point_id in ids if point_id is not None]
