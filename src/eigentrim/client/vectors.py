"""Dense vectors on their way into a compressed collection, and out of it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from qdrant_client import models

from eigentrim.arrays import Floats, as_floats
from eigentrim.errors import StoreError, UntranslatableError
from eigentrim.stores.qdrant.layout import VECTOR_PREFIX, Layout

Embed = Callable[[list[Any], bool], list[Any]]
"""Turns text and image inputs into vectors, as queries or as documents."""

INFERENCE = (models.Document, models.Image, models.InferenceObject)


def embedder(client: Any) -> Embed:
    def embed(inputs: list[Any], is_query: bool) -> list[Any]:
        if client.cloud_inference:
            raise UntranslatableError(
                f"a {type(inputs[0]).__name__} would be embedded in Qdrant Cloud, where it cannot "
                "be projected; embed it locally"
            )
        points = [models.PointStruct(id=0, vector=given) for given in inputs]
        size = client.local_inference_batch_size
        return [point.vector for point in client._embed_models(points, is_query, size)]

    return embed


def matrix_of(inputs: Sequence[Any], embed: Embed, is_query: bool = False) -> Floats:
    if rows := [row for row, given in enumerate(inputs) if isinstance(given, INFERENCE)]:
        inputs = list(inputs)
        for row, vector in zip(rows, embed([inputs[row] for row in rows], is_query), strict=True):
            inputs[row] = vector
    return (
        as_floats(inputs[0], "vectors")[None] if len(inputs) == 1 else as_floats(inputs, "vectors")
    )


def by_name(vector: Any) -> dict[str, Any]:
    """A point's vectors as a new dict; the unnamed one is called ""."""
    return dict(vector) if isinstance(vector, dict) else {"": vector}


def selection(layout: Layout | None, with_vectors: Any) -> Any:
    if layout is None or not isinstance(with_vectors, list):
        return with_vectors
    return [layout.names[-1] if name == layout.vector else name for name in with_vectors]


def restore(layout: Layout | None, points: Iterable[Any]) -> None:
    """Give a reply's points the vector name and size that the application knows."""
    ours, holding = layout.names if layout else [], []
    for point in points:
        if isinstance(vectors := point.vector, dict):
            if any(name.startswith(VECTOR_PREFIX) and name not in ours for name in vectors):
                raise StoreError("the reply holds vectors of another transform")
            if ours and ours[-1] in vectors:
                holding.append(point)
    if layout is None or not holding:
        return
    restored = [point.vector[ours[-1]] for point in holding]
    if layout.full is None:
        restored = layout.transform.restore(np.array(restored)).tolist()
    for point, vector in zip(holding, restored, strict=True):
        others = {name: other for name, other in point.vector.items() if name not in ours}
        point.vector = {**others, layout.vector: vector} if others or layout.vector else vector
