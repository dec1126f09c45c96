"""The dialect of qdrant-client's models, in which the client may embed texts and images."""

from functools import cache
from typing import Any

from pydantic import BaseModel
from qdrant_client import models

from eigentrim.arrays import Floats
from eigentrim.errors import UntranslatableError
from eigentrim.translation.dialect import Node
from eigentrim.translation.rest import Rest, is_inference


@cache
def _blank(kind: str) -> BaseModel:
    """Copying a model costs a tenth of constructing one."""
    blank: BaseModel = getattr(models, kind).model_construct()
    return blank


class Models(Rest):
    def __init__(self, client: Any) -> None:
        self._client = client

    def new(self, kind: str, **members: Any) -> Node:
        return self.put(_blank(kind), **members)

    def vectors(self, rows: Floats, like: Any) -> list[Any]:
        return rows.tolist()  # type: ignore[no-any-return]

    def embedded(self, given: list[Any], is_query: bool) -> list[Any]:
        client, rows = self._client, [row for row, one in enumerate(given) if is_inference(one)]
        kind = type(given[rows[0]]).__name__
        if client.cloud_inference:
            raise UntranslatableError(
                f"a {kind} would be embedded in Qdrant Cloud, where it cannot be projected; "
                "embed it locally"
            )
        if (embed := getattr(client, "_embed_models", None)) is None:
            raise UntranslatableError(
                f"eigentrim cannot have this version of qdrant-client embed a {kind}; "
                "pass its vector, or upgrade eigentrim"
            )
        points = [models.PointStruct(id=0, vector=given[row]) for row in rows]
        embedded = embed(points, is_query, client.local_inference_batch_size)
        for row, point in zip(rows, embedded, strict=True):
            given[row] = point.vector
        return given
