"""Rewriting the vectors in a write, and listing the points that it touches."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from qdrant_client import models

from eigentrim.arrays import Floats
from eigentrim.client.arguments import Arguments
from eigentrim.client.vectors import Embed, by_name, matrix_of
from eigentrim.errors import UntranslatableError
from eigentrim.stores.qdrant.layout import Layout

Replace = Callable[[Floats, list[Any]], dict[str, Floats]]
"""From the points' vectors and ids, the named vectors to write in their place."""


class VectorRewriter(NamedTuple):
    """Replaces the vector called `name` wherever a write carries it."""

    name: str
    replace: Replace
    embed: Embed
    renamed: list[str]

    @classmethod
    def compressing(cls, layout: Layout, embed: Embed) -> "VectorRewriter":
        return cls(layout.vector, layout.stored_vectors, embed, layout.names)

    def call(self, method: str, arguments: Arguments) -> Arguments:
        if method in ("upsert", "update_vectors"):
            kind = models.PointStruct if method == "upsert" else models.PointVectors
            return {**arguments, "points": self._points(arguments["points"], kind)}
        if method == "delete_vectors":
            return {**arguments, "vectors": self._names(arguments["vectors"])}
        if method == "batch_update_points":
            return {
                **arguments,
                "update_operations": list(map(self._operation, arguments["update_operations"])),
            }
        return arguments

    def _operation(self, operation: Any) -> Any:
        field, body = _body(operation)
        if field == "delete_vectors":
            changes = {"vector": self._names(body.vector)}
        elif field in ("upsert", "update_vectors"):
            member = "batch" if isinstance(body, models.PointsBatch) else "points"
            changes = {member: self._points(getattr(body, member), models.PointStruct)}
        else:
            return operation
        return operation.model_copy(update={field: body.model_copy(update=changes)})

    def _names(self, names: list[str]) -> list[str]:
        return [new for name in names for new in (self.renamed if name == self.name else [name])]

    def _points(self, points: Any, kind: type[Any]) -> Any:
        if isinstance(points, models.Batch):
            vectors = by_name(points.vectors)
            if len(given := vectors.pop(self.name, [])):
                replaced = self.replace(matrix_of(given, self.embed), points.ids)
                vectors |= {name: rows.tolist() for name, rows in replaced.items()}
            return points.model_copy(update={"vectors": vectors})
        points = [kind(**point) if isinstance(point, dict) else point for point in points]
        named = [by_name(point.vector) for point in points]
        if rows := [row for row, vectors in enumerate(named) if self.name in vectors]:
            given = matrix_of([named[row].pop(self.name) for row in rows], self.embed)
            for name, matrix in self.replace(given, [points[row].id for row in rows]).items():
                for row, vector in zip(rows, matrix.tolist(), strict=True):
                    named[row][name] = vector
        return [p.model_copy(update={"vector": v}) for p, v in zip(points, named, strict=True)]


class Touched(NamedTuple):
    ids: list[Any]
    where: models.Filter | None
    shard_key: Any


def touched(method: str, arguments: Arguments) -> Iterator[Touched]:
    if method == "batch_update_points":
        for operation in arguments["update_operations"]:
            yield _selected(_body(operation)[1], None)
    else:
        selector = arguments.get("points", arguments.get("points_selector"))
        yield _selected(selector, arguments.get("shard_key_selector"))


def _selected(selector: Any, shard_key: Any) -> Touched:
    if isinstance(selector, models.Filter):
        return Touched([], selector, shard_key)
    if isinstance(selector, models.Batch):
        return Touched(list(selector.ids), None, shard_key)
    if isinstance(selector, list):
        ids = [p["id"] if isinstance(p, dict) else getattr(p, "id", p) for p in selector]
        return Touched(ids, None, shard_key)
    if not hasattr(selector, "shard_key"):
        raise UntranslatableError(f"eigentrim does not know the selector {type(selector).__name__}")
    points = getattr(selector, "batch", None) or getattr(selector, "points", None) or []
    key = shard_key if selector.shard_key is None else selector.shard_key
    return _selected(points, key)._replace(where=getattr(selector, "filter", None))


def _body(operation: Any) -> tuple[str, Any]:
    """A batch operation is a model with one field, named for its kind."""
    field, body = next(iter(vars(operation).items()))
    return field, body
