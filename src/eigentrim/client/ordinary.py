"""The commonest call, one dense vector's nearest points, without the general rewriter's cost."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qdrant_client import AsyncQdrantClient, QdrantClient, models

from eigentrim.client.arguments import Arguments, as_models, filters_on_vectors
from eigentrim.client.reads import rescale
from eigentrim.stores.qdrant.layout import Layout

_HARMLESS = frozenset(
    {"collection_name", "query", "using", "limit", "offset", "with_payload", "score_threshold"}
    | {"consistency", "shard_key_selector", "timeout"}
)
_LOOKED_INTO = frozenset({"query_filter", "search_params"})
_STOCK = [
    method
    for method in (QdrantClient.query_points, AsyncQdrantClient.query_points)
    if not hasattr(method, "__wrapped__")
]
_NEAREST = models.NearestQuery(nearest=[0.0])


def query(
    client: Any, finish: Callable[[Any], Any] | None, layout: Layout, given: Arguments, native: bool
) -> Any:
    """The reply to `query_points`; or None, if more than the vector depends on the layout."""
    vector, call = given.get("query"), given.copy()
    listed = type(vector) is list and vector and type(vector[0]) is float
    dense = listed or (type(vector) is np.ndarray and vector.ndim == 1)
    if not dense or layout.full or (given.get("using") or "") != layout.vector:
        return None
    if not _HARMLESS.issuperset(given):
        others = {name: value for name, value in given.items() if name not in _HARMLESS and value}
        if others.keys() - _LOOKED_INTO or filters_on_vectors(others := as_models(others)):
            return None
        call |= others

    projected, scale = layout.transform.project(vector)
    call["query"], call["using"] = _NEAREST.__copy__(), layout.stored
    call["query"].__dict__["nearest"] = projected.tolist()
    call["search_params"] = layout.search_params(call.get("search_params"))
    if not native and (threshold := call.get("score_threshold")) is not None:
        call["score_threshold"] = float(scale.to_native(threshold))
    # The stock method only looks through the vector for text to embed, and hands the call on.
    # One that is overridden or traced must be called.
    stock = getattr(client.query_points, "__func__", None) in _STOCK
    reply = (client._client if stock else client).query_points(**call)
    reply = finish(reply) if finish else reply
    rescale(reply.points, None if native else scale)
    return reply
