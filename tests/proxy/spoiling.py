"""Random requests: valid JSON with a few members spoiled, and arbitrary protobuf messages."""

import copy
import json

from google.protobuf.descriptor import FieldDescriptor as Field

from tests.proxy.running import DOCS

NAMES = ["small", "rescored", "docs", "source", "target", "none"]
A, B = DOCS[:2].tolist()
UUID = "550e8400-e29b-41d4-a716-446655440000"
WHERE = {"must": [{"has_vector": ""}, {"key": "group", "match": {"value": 2}}]}
PAIRS = [{"positive": 5, "negative": B}]
COMMON = {"filter": WHERE, "limit": 3, "with_vector": [""], "params": {"hnsw_ef": 9}}
GROUPS = {"group_by": "group", "group_size": 2}
GROUPS["with_lookup"] = {"collection": "small", "with_vectors": [""]}
FEEDBACK = {"target": A, "feedback": [{"example": 1, "score": 1}, {"example": B, "score": 0.5}]}
FEEDBACK["strategy"] = {"naive": {"a": 1, "b": 1, "c": 1}}
QUERIES = [
    {"query": A, "score_threshold": 0.1, "offset": 1, "using": "", **COMMON},
    {"query": {"nearest": A, "mmr": {"diversity": 0.5}}, "with_vector": True},
    {"query": 4, "lookup_from": {"collection": "small", "vector": ""}},
    {"query": B, "params": {"quantization": {"oversampling": 2, "rescore": True}}},
    {"query": {"recommend": {"positive": [1, A], "negative": [B], "strategy": "average_vector"}}},
    {"query": {"discover": {"target": A, "context": PAIRS}}},
    {"query": {"context": PAIRS}},
    {"query": {"relevance_feedback": FEEDBACK}},
    {"query": {"fusion": "rrf"}, "prefetch": [{"query": A, "limit": 5}, {"query": 2}]},
    {"query": {"formula": {"sum": ["$score[0]", 1, WHERE]}}, "prefetch": {"query": A}},
]
OLD = {
    "search": [{"vector": A, **COMMON}, {"vector": {"name": "", "vector": A}, "top": 2}],
    "recommend": [{"positive": [1, A], "negative": [B], "strategy": "best_score", **COMMON}],
    "discover": [{"target": A, "context": PAIRS, **COMMON}, {"context": PAIRS, "limit": 2}],
    "query": QUERIES,
}
POINTS = {"points": [{"id": 1, "vector": A, "payload": {"a": 1}}, {"id": UUID, "vector": {"": B}}]}
COLUMNS = {"batch": {"ids": [1, 2], "vectors": [A, B]}, "update_filter": WHERE}
NO_VECTOR = {"points": [1], "vector": [""]}
BATCH = [{"upsert": POINTS}, {"update_vectors": POINTS}, {"delete_vectors": NO_VECTOR}]
VALID = {
    **{f"POST /points/{kind}": bodies for kind, bodies in OLD.items()},
    **{f"POST /points/{kind}/batch": [{"searches": b[:2]}] for kind, b in OLD.items()},
    **{f"POST /points/{kind}/groups": [one | GROUPS for one in b] for kind, b in OLD.items()},
    "POST /points": [{"ids": [1], "with_vector": True}],
    "GET /points/1": [{}],
    "POST /points/scroll": [COMMON],
    "POST /points/count": [{"filter": WHERE}],
    "POST /facet": [{"key": "group", "filter": WHERE}],
    "POST /points/search/matrix/pairs": [{"sample": 3, "using": ""}],
    "POST /points/search/matrix/offsets": [{"filter": WHERE}],
    "PUT /points": [POINTS, COLUMNS],
    "PUT /points/vectors": [POINTS],
    "POST /points/vectors/delete": [NO_VECTOR],
    "POST /points/batch": [{"operations": [*BATCH, {"delete": {"filter": WHERE}}]}],
    "POST /points/delete": [{"points": [1, UUID]}, {"filter": WHERE}],
    "POST /points/payload": [{"points": [1], "payload": {"a": 1}}],
    "PUT /index": [{"field_name": "group", "field_schema": "integer"}],
    "PUT /vectors/more": [{"dense": {"size": 2, "distance": "Dot"}}],
    "PATCH ": [{"vectors": {"": {"on_disk": True}}, "metadata": {"a": 1}}],
    "PUT ": [{"vectors": {"size": 48, "distance": "Cosine"}, "sparse_vectors": {}}],
    "DELETE ": [{}],
}
NUMBERS = [0, 1, -1, 3, 0.5, 2**31, 2**63, 2**64 - 1, 10**30, 1e39, 1e308, -1e308, 1e-320]
TEXTS = ["", "a", "..", "é/%?", "$score", "eigentrim", UUID, *NAMES]
ODD = [*NUMBERS, *TEXTS, None, True, False, [], {}, [[]], [None], [{}], [[""]], A, [A], A[:3]]
ODD += [[0] * 48, [3e38] * 48, ["1"] * 48, [True] * 48, [None] * 48, {"": A}, {"": None}]
ODD += [{"indices": [1], "values": [1]}, {"text": "a", "model": "b"}, {"size": 1}, {"id": {}}]
SEGMENTS = ["", "..", "%2e%2e", "%ff", "%", "%2F", "%00", "points", "aliases", "{id}", "1", "%20"]


def _places(node):
    members = node.items() if isinstance(node, dict) else enumerate(node[:3])
    for name, value in members:
        yield node, name
        if isinstance(value, dict | list):
            yield from _places(value)


_KNOWN = [(name, node[name]) for bodies in VALID.values() for node, name in _places(bodies)]
_MEMBERS = [(name, value) for name, value in _KNOWN if isinstance(name, str)]


def rest_request(rng):
    """A method, a path and a body."""
    method, tail = (route := rng.choice(list(VALID))).split(" ")
    holder = [json.loads(json.dumps(rng.choice(VALID[route])))]
    for _ in range(rng.randrange(4)):
        node, name = rng.choice(list(_places(holder)))
        other, value = rng.choice(_MEMBERS)
        value, how = copy.deepcopy(rng.choice([rng.choice(ODD)] * 2 + [value])), rng.randrange(5)
        if how == 0 and node is not holder:
            del node[name]
        elif how == 1 and isinstance(node, dict):
            node[other] = value
        else:
            node[name] = [node[name]] if how == 2 else value
    segments = f"/collections/{rng.choice(NAMES)}{tail}".split("/")
    if rng.randrange(20) == 0:
        at = rng.randrange(1, len(segments))
        segments[at : at + rng.randrange(2)] = [rng.choice(SEGMENTS)]
    query = rng.choice(["", "?wait=true", "?wait=false&timeout=9"])
    return method, "/".join(segments) + query, _damaged(rng, json.dumps(holder[0]).encode())


def grpc_request(rng, kind):
    message = kind()
    _fill(rng, message, 7)
    message.collection_name = rng.choice(NAMES * 4 + TEXTS)
    return _damaged(rng, message.SerializeToString())


def _damaged(rng, raw):
    if rng.randrange(20) or not raw:
        return raw
    at = rng.randrange(len(raw))
    return raw[:at] + bytes([rng.randrange(256)]) + raw[at + rng.randrange(3) :]


def _fill(rng, message, depth):
    fields = [f for f in message.DESCRIPTOR.fields if not f.containing_oneof]
    fields += [rng.choice(list(oneof.fields)) for oneof in message.DESCRIPTOR.oneofs]
    for field in fields:
        central = any(word in field.name for word in ("vector", "query", "dense", "points", "data"))
        if rng.randrange(10) >= (8 if central or len(fields) == 1 else 3):
            continue
        held, entry = getattr(message, field.name), field.message_type
        if entry is None and not field.is_repeated:
            setattr(message, field.name, _scalar(rng, field))
        elif entry is None:
            some = [_scalar(rng, field) for _ in range(rng.randrange(3))]
            held.extend(rng.choice([A, A, some, some + A[len(some) :]]) if _real(field) else some)
        elif not depth:
            continue
        elif entry.GetOptions().map_entry:
            if entry.fields[1].message_type:
                _fill(rng, held[_scalar(rng, entry.fields[0])], depth - 1)
        elif field.is_repeated:
            for _ in range(rng.randrange(1, 3)):
                _fill(rng, held.add(), depth - 1)
        else:
            held.SetInParent()
            _fill(rng, held, depth - (1 if central else min(2, depth)))


def _real(field):
    return field.cpp_type in (Field.CPPTYPE_FLOAT, Field.CPPTYPE_DOUBLE)


def _scalar(rng, field):
    if _real(field):
        return rng.choice([0, 0.5, 2, -1, 3e38, float("inf"), float("nan")])
    if field.cpp_type == Field.CPPTYPE_STRING:
        return rng.choice([""] * len(TEXTS) + TEXTS)
    largest = 2**64 - 1 if field.cpp_type == Field.CPPTYPE_UINT64 else 2**31 - 1
    return rng.choice([0, 1] if field.cpp_type == Field.CPPTYPE_BOOL else [0, 1, 2, 3, largest])
