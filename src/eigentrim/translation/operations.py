"""Every operation that may concern a compressed collection, by qdrant-client's name for it."""

from typing import Literal, NamedTuple

Role = Literal["read", "write", "schema", "lifecycle"]
Carries = Literal["", "query", "queries", "groups", "records", "matrix", "points", "names", "batch"]


class Operation(NamedTuple):
    role: Role
    carries: Carries
    """Where vectors, their names, scores and thresholds are in its request and reply."""
    rest: tuple[str, ...]
    """Its methods and paths, after /collections/NAME."""
    grpc: str
    pinned: bool = False
    """Under a stale layout it would go wrong without failing, so its alias is resolved first."""


OPERATIONS = {
    "query_points": Operation("read", "query", ("POST /points/query",), "Points/Query"),
    "query_batch_points": Operation(
        "read", "queries", ("POST /points/query/batch",), "Points/QueryBatch"
    ),
    "query_points_groups": Operation(
        "read", "groups", ("POST /points/query/groups",), "Points/QueryGroups"
    ),
    "retrieve": Operation(
        "read",
        "records",
        ("POST /points", "GET /points/{id}", "POST /shards/{shard}/points"),
        "Points/Get",
    ),
    "scroll": Operation(
        "read",
        "records",
        ("POST /points/scroll", "POST /shards/{shard}/points/scroll"),
        "Points/Scroll",
    ),
    "count": Operation(
        "read", "", ("POST /points/count", "POST /shards/{shard}/points/count"), "Points/Count"
    ),
    "facet": Operation("read", "", ("POST /facet",), "Points/Facet"),
    "search_matrix_pairs": Operation(
        "read", "matrix", ("POST /points/search/matrix/pairs",), "Points/SearchMatrixPairs", True
    ),
    "search_matrix_offsets": Operation(
        "read",
        "matrix",
        ("POST /points/search/matrix/offsets",),
        "Points/SearchMatrixOffsets",
        True,
    ),
    "upsert": Operation("write", "points", ("PUT /points",), "Points/Upsert"),
    "update_vectors": Operation(
        "write", "points", ("PUT /points/vectors",), "Points/UpdateVectors", True
    ),
    "delete_vectors": Operation(
        "write", "names", ("POST /points/vectors/delete",), "Points/DeleteVectors", True
    ),
    "batch_update_points": Operation(
        "write", "batch", ("POST /points/batch",), "Points/UpdateBatch", True
    ),
    "delete": Operation("write", "", ("POST /points/delete",), "Points/Delete"),
    "set_payload": Operation("write", "", ("POST /points/payload",), "Points/SetPayload"),
    "overwrite_payload": Operation(
        "write", "", ("PUT /points/payload",), "Points/OverwritePayload"
    ),
    "delete_payload": Operation(
        "write", "", ("POST /points/payload/delete",), "Points/DeletePayload"
    ),
    "clear_payload": Operation("write", "", ("POST /points/payload/clear",), "Points/ClearPayload"),
    "update_collection": Operation("schema", "", ("PATCH ",), "Collections/Update"),
    "create_payload_index": Operation("schema", "", ("PUT /index",), "Points/CreateFieldIndex"),
    "delete_payload_index": Operation(
        "schema", "", ("DELETE /index/{field_name}",), "Points/DeleteFieldIndex"
    ),
    "create_shard_key": Operation("schema", "", ("PUT /shards",), "Collections/CreateShardKey"),
    "delete_shard_key": Operation(
        "schema", "", ("POST /shards/delete",), "Collections/DeleteShardKey"
    ),
    "create_vector_name": Operation(
        "schema", "", ("PUT /vectors/{vector_name}",), "Points/CreateVectorName"
    ),
    "delete_vector_name": Operation(
        "schema", "", ("DELETE /vectors/{vector_name}",), "Points/DeleteVectorName"
    ),
    "get_collection": Operation("lifecycle", "", ("GET ",), "Collections/Get"),
    "create_collection": Operation("lifecycle", "", ("PUT ",), "Collections/Create"),
    "delete_collection": Operation("lifecycle", "", ("DELETE ",), "Collections/Delete"),
    "recreate_collection": Operation("lifecycle", "", (), ""),
}
