"""Every public member of qdrant-client, classified. Anything that is not listed is refused."""

from eigentrim.translation.operations import OPERATIONS

UPLOADS = frozenset({"upload_collection", "upload_points"})
REPLACING = frozenset(
    {"migrate", "recover_shard_snapshot", "recover_snapshot", "update_collection_aliases"}
)
"""These change what a name leads to. None may be applied to a compressed collection."""
UNTOUCHED = frozenset(
    {
        "DEFAULT_BATCH_SIZE",
        "cluster_collection_update",
        "cluster_status",
        "cluster_telemetry",
        "collection_cluster_info",
        "collection_exists",
        "create_full_snapshot",
        "create_shard_snapshot",
        "create_snapshot",
        "delete_full_snapshot",
        "delete_shard_snapshot",
        "delete_snapshot",
        "get_aliases",
        "get_collection_aliases",
        "get_collections",
        "get_embedding_size",
        "get_optimizations",
        "get_shared_indexing",
        "info",
        "init_options",
        "list_full_snapshots",
        "list_image_models",
        "list_late_interaction_multimodal_models",
        "list_late_interaction_text_models",
        "list_shard_keys",
        "list_shard_snapshots",
        "list_snapshots",
        "list_sparse_models",
        "list_text_models",
        "recover_current_peer",
        "remove_peer",
        "update_shared_indexing",
    }
)
RAW = frozenset({"grpc_collections", "grpc_points", "http"})
"""These would bypass the translation."""

CLASSIFIED = OPERATIONS.keys() | UPLOADS | REPLACING | UNTOUCHED | RAW | {"close"}
