"""The search, recommend and discover calls of older clients, as the queries that they equal.

Each is translated as that query. It is sent on as it came, unless that changed something.
"""

from typing import Any

from qdrant_client import grpc

from eigentrim.errors import InputError

FORMS = {"": "query_points", "batch": "query_batch_points", "groups": "query_points_groups"}
KINDS = {"search": tuple(FORMS), "recommend": tuple(FORMS), "discover": ("", "batch")}

_JSON_INPUTS = {
    "recommend": ("positive", "negative", "strategy"),
    "discover": ("target", "context"),
}
_MESSAGES = {"": grpc.QueryPoints, "groups": grpc.QueryPointGroups}


def from_json(kind: str, form: str, body: Any) -> Any:
    """What is not well formed gets no query, so it goes on unchanged and Qdrant refuses it."""
    if not isinstance(body, dict):
        return body
    if form == "batch":
        if not isinstance(searches := body.get("searches"), list):
            return {}
        upgraded = [from_json(kind, "", search) for search in searches]
        return body | {"searches": upgraded} if all(upgraded) else {}
    query = {name: value for name, value in body.items() if name not in ("query", "prefetch")}
    if "top" in query:
        query["limit"] = query.pop("top")
    if "limit" not in query:
        return {}
    if kind == "search":
        vector, query["using"] = query.pop("vector", None), None
        if isinstance(named := vector, dict):
            vector, query["using"] = named.get("vector"), named.get("name")
        return query | {"query": {"nearest": vector}} if isinstance(vector, list | dict) else {}
    inputs = {name: v for name in _JSON_INPUTS[kind] if (v := query.pop(name, None)) is not None}
    if kind == "discover" and "target" not in inputs:
        return query | {"query": {"context": inputs.get("context")}}
    return query | {"query": {kind: {"context": []} | inputs if kind == "discover" else inputs}}


def to_json_result(form: str, result: Any) -> Any:
    if form == "batch":
        return [one["points"] for one in result]
    return result if form else result["points"]


def from_message(kind: str, form: str, old: Any) -> Any:
    """The replies of both ages are the same on the wire."""
    if form == "batch":
        searches = [from_message(kind, "", one) for one in getattr(old, f"{kind}_points")]
        return _with_fields_of(old, grpc.QueryBatchPoints(query_points=searches))
    new = _with_fields_of(old, _MESSAGES[form](limit=old.limit))
    if kind == "search":
        new.using = old.vector_name
        if old.HasField("sparse_indices"):
            new.query.nearest.sparse.values.extend(old.vector)
            new.query.nearest.sparse.indices.extend(old.sparse_indices.data)
        else:
            new.query.nearest.dense.data.extend(old.vector)
    elif kind == "recommend":
        new.query.recommend.strategy = old.strategy
        for side in ("positive", "negative"):
            examples = getattr(new.query.recommend, side)
            examples.extend(grpc.VectorInput(id=point_id) for point_id in getattr(old, side))
            examples.extend(map(_input, getattr(old, f"{side}_vectors")))
    else:
        pairs = [
            grpc.ContextInputPair(positive=_example(p.positive), negative=_example(p.negative))
            for p in old.context
        ]
        context = grpc.ContextInput(pairs=pairs)
        if old.HasField("target"):
            new.query.discover.target.CopyFrom(_example(old.target.single))
        (new.query.discover if old.HasField("target") else new.query).context.CopyFrom(context)
    return new


def _with_fields_of(old: Any, new: Any) -> Any:
    shared = new.DESCRIPTOR.fields_by_name
    new.MergeFrom(type(new)(**{f.name: v for f, v in old.ListFields() if f.name in shared}))
    return new


def _example(example: Any) -> Any:
    return grpc.VectorInput(id=example.id) if example.HasField("id") else _input(example.vector)


def _input(vector: Any) -> Any:
    if kind := vector.WhichOneof("vector"):
        return grpc.VectorInput(**{kind: getattr(vector, kind)})
    if vector.HasField("indices"):
        return grpc.VectorInput(
            sparse=grpc.SparseVector(values=vector.data, indices=vector.indices.data)
        )
    if not vector.HasField("vectors_count"):
        return grpc.VectorInput(dense=grpc.DenseVector(data=vector.data))
    count, values = vector.vectors_count, vector.data
    if not count or not values or len(values) % count:
        raise InputError(f"{len(values):,} values are not {count:,} vectors of one size")
    size = len(values) // count
    rows = [grpc.DenseVector(data=values[at : at + size]) for at in range(0, len(values), size)]
    return grpc.VectorInput(multi_dense=grpc.MultiDenseVector(vectors=rows))
